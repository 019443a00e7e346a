"""Starting Chromium and Firefox without a window, under Selenium."""

import os
import shutil
from pathlib import Path

from selenium import webdriver

BROWSERS = "chromium", "firefox"

# Both drivers are named below, so Selenium's manager has nothing to do. If it does run, it stays offline.
os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true", SE_AVOID_BROWSER_DOWNLOAD="true")


def start_browser(name, *, dark=False):
    """Return a driver whose browser can look up no host."""
    start = {"chromium": _start_chromium, "firefox": _start_firefox}[name]
    driver = start(dark)
    driver.command_executor.client_config.websocket_interval = 0.005  # the usual wait is most of a test
    return driver


def _start_chromium(dark):
    advice = "install it with: apt-get install chromium chromium-driver"
    options = webdriver.ChromeOptions()
    options.enable_bidi = True
    options.binary_location = _program("chromium", advice)
    options.add_argument("--headless")
    options.add_argument("--no-sandbox")  # which root cannot have
    options.add_argument("--disable-dev-shm-usage")
    options.add_argument("--disable-component-update")
    options.add_argument("--no-proxy-server")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.add_argument(f"--blink-settings=preferredColorScheme={0 if dark else 1}")
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver", advice)))


def _start_firefox(dark):
    advice = "run: make test-page"
    launcher = Path(_program("firefox", advice))
    # conda-forge's launcher is a script, and geckodriver wants the program itself.
    behind_launcher = launcher.parent / "FirefoxApp" / "firefox"
    options = webdriver.FirefoxOptions()
    options.enable_bidi = True
    options.binary_location = str(behind_launcher if behind_launcher.exists() else launcher)
    options.add_argument("--headless")
    options.set_preference("network.proxy.type", 0)
    options.set_preference("network.dns.disabled", True)
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0 if dark else 1)
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver", advice)))


def _program(name, advice):
    path = shutil.which(name)
    assert path, f"{name} is not on the PATH; {advice}"
    return path
