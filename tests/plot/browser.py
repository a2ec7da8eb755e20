"""Headless Chromium, driven through the DevTools protocol on a pair of pipes. It opens no port."""

import atexit
import base64
import functools
import json
import os
import select
import shutil
import subprocess
import tempfile

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
_PATIENCE = 120  # seconds
_KEYS = {"Tab": 9, "Enter": 13, "Escape": 27, "PageDown": 34, "End": 35, "Home": 36}
_KEYS |= {"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40}


@functools.cache
def shared_browser():
    """The one browser of this process, which is closed as the process ends. None without Chromium."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None or os.name != "posix":
        return None
    profile = tempfile.mkdtemp(prefix="gradfit-chromium-")
    atexit.register(shutil.rmtree, profile, ignore_errors=True)
    browser = Browser(program, profile)
    atexit.register(browser.close)
    return browser


class Browser:
    def __init__(self, program, profile):
        flags = [*_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads descriptor 3 and writes to 4. The shell moves our pipes there.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", program, *flags]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._unread, self._calls, self._session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self._process.terminate()
        self._process.communicate(timeout=_PATIENCE)

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, fragment="", width=1400, height=1000, phone=False, density=1):
        """Loads a file afresh, on a screen of this size."""
        self._address, self._phone = path.resolve().as_uri(), phone
        size = {"width": width, "height": height, "deviceScaleFactor": density}
        self.call("Emulation.setDeviceMetricsOverride", **size, mobile=phone)
        self.call("Emulation.setTouchEmulationEnabled", enabled=phone)
        # A change of the fragment alone would load nothing.
        same = self.evaluate("location.href").partition("#")[0] == self._address
        for address in ["about:blank"] * same + [self._address + (fragment and f"#{fragment.lstrip('#')}")]:
            self.events.clear()
            self.call("Page.navigate", url=address)
            while not self.heard("Page.loadEventFired"):
                self._receive()

    def complaints(self):
        """Since the page was opened: requests for anything else, exceptions, and lines in the console."""
        self.evaluate("0")
        addresses = [event["request"]["url"] for event in self.heard("Network.requestWillBeSent")]
        return [
            *(address for address in addresses if not address.startswith(("data:", self._address))),
            *self.heard("Log.entryAdded"),  # a request that the page's own policy blocked is logged
            *self.heard("Runtime.exceptionThrown"),
            *self.heard("Runtime.consoleAPICalled"),
        ]

    def heard(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression):
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            text = "\r" if (key, kind) == ("Enter", "keyDown") else ""
            self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text, windowsVirtualKeyCode=_KEYS[key])

    def drag(self, first, *rest):
        """Through these points of the screen, by finger on a phone and otherwise by mouse. One point is a click."""
        for phase, (x, y) in [(0, first), *((1, point) for point in rest), (2, [first, *rest][-1])]:
            if self._phone:
                points = [] if phase == 2 else [{"x": x, "y": y}]
                self.call(
                    "Input.dispatchTouchEvent", type=f"touch{('Start', 'Move', 'End')[phase]}", touchPoints=points
                )
            else:
                kind = f"mouse{('Pressed', 'Moved', 'Released')[phase]}"
                self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)
        self.evaluate("new Promise(requestAnimationFrame)")

    def box(self, selector):
        """Scrolls an element into view if it isn't, and gives its place on the screen."""
        element = f"document.querySelector({json.dumps(selector)})"
        scroll = f"{element}.scrollIntoView({{block: 'nearest'}})"
        return self.evaluate(f"{scroll}, {element}.getBoundingClientRect().toJSON()")

    def click(self, selector):
        box = self.box(selector)
        assert box["width"], f"{selector} isn't shown"
        self.drag((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))

    def screenshot(self, **options):
        return base64.b64decode(self.call("Page.captureScreenshot", **options)["data"])

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium didn't answer"
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message
