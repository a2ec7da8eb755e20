"""The former names of what is now in ``type_inference``."""

from gradfit.data.training.type_inference import ValueCounts as Census
from gradfit.data.training.type_inference import count_values as take_census
from gradfit.data.training.type_inference import merged_counts as merged_census
from gradfit.data.training.type_inference import scan_with_inference as until_settled

__all__ = ["Census", "merged_census", "take_census", "until_settled"]
