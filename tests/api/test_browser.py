import json
import re
import shutil
import subprocess

import pytest

import spikedet

# The page forbids scripts, so this one looks into it from a frame around it.
OBSERVER = """<iframe src="report.html" width="420" onload="
  const page = this.contentDocument;
  document.title = JSON.stringify({
    widths: [...page.images].map(image => image.naturalWidth),
    layers: [...page.querySelectorAll('#layers tbody td:first-child')].map(cell => cell.innerText.length),
    markup: page.querySelectorAll('#layers b').length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })"></iframe>"""


def test_the_report_renders_in_a_narrow_browser(program, folder):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    result = spikedet.run(program, "val", report="report.html")
    (folder / "observer.html").write_text(OBSERVER)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--allow-file-access-from-files"]
    command = [browser, *flags, f"--user-data-dir={folder / 'profile'}", "--dump-dom", folder / "observer.html"]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert json.loads(re.search("<title>(.*)</title>", dom)[1]) == {
        "widths": [320, 320, 6],  # both images enlarged, and the stem's spikes
        "layers": [len(name) for name in result.summary.cost.counts.names],
        "markup": 0,
        "overflow": 0,
    }
