"""Writes fixtures.json. Run it as ``python tests/model/r/make_fixtures.py [path of Rscript]``.

R needs MASS, sandwich, fixest, statmod and jsonlite, which conda-forge has as r-mass, r-sandwich and so on.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import CASES, table

HERE = Path(__file__).parent

with tempfile.TemporaryDirectory() as folder:
    jobs = {}
    for name, case in CASES.items():
        path = Path(folder, f"{case.table.replace('/', '_')}.csv")
        table(case.table).to_csv(path, index=False)
        jobs[name] = {**case._asdict(), "table": str(path), "options": None}
    rscript = sys.argv[1] if len(sys.argv) > 1 else "Rscript"
    printed = subprocess.check_output([rscript, HERE / "fixtures.R"], input=json.dumps(jobs), text=True)
lines = [f" {json.dumps(name)}: {json.dumps(found)}" for name, found in json.loads(printed).items()]
(HERE / "fixtures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
