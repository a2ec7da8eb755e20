import pytest

pytest.importorskip("sklearn")

from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from gradfit import Classifier, Regressor


@parametrize_with_checks(
    [
        Regressor(),
        Regressor("poisson", alpha=0.01, l1_ratio=0.5),
        Classifier(),
        Classifier("squared_hinge"),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [Regressor(), Classifier()], ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
