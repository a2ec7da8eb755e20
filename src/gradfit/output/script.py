"""The one script of an offline page, and the policy that lets nothing else run or load."""

import base64
import hashlib
import re
from collections.abc import Iterator
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w-]+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:function|const|class) (\w+))", re.MULTILINE)
_SHARED = re.compile(r'"(?:\.\./)+output/templates/')


def joined_modules(package: str, entry: str) -> str:
    """A JavaScript module in a package's ``templates`` folder, with all that it imports, as one script.

    A page that is opened from a file can't import modules, so each becomes a function whose exports are kept in
    ``modules``. Only named imports and exports are understood.
    """
    return "\n".join(['"use strict";', "const modules = {};", *_modules(package, entry, set())])


def _modules(package: str, name: str, seen: set[str]) -> Iterator[str]:
    if name in seen:
        return
    seen.add(name)
    own, shared = (files(each) / "templates" / name for each in (package, "gradfit.output"))
    source = _SHARED.sub('"./', (own if own.is_file() else shared).read_text(encoding="utf-8"))
    for _, imported in _IMPORT.findall(source):
        yield from _modules(package, imported, seen)
    body = _EXPORT.sub("", _IMPORT.sub(r'const \1 = modules["\2"];', source))
    yield f'modules["{name}"] = (() => {{\n{body}return {{ {", ".join(_EXPORT.findall(source))} }};\n}})();'


def security_policy(script: str) -> str:
    """A content security policy under which this script alone runs, and nothing is fetched."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
