"""The Memory Manager on a loopback port, in this process."""

import html
import re
import threading
from contextlib import contextmanager

from flow_memory.manager.app import create_app
from flow_memory.manager.server import listen, server_for
from flow_memory.manager.settings import load_manager_settings


@contextmanager
def served(memory):
    """Gives the application, whose `state` has the settings and the signer."""
    with listen(load_manager_settings(port=0)) as listener:
        app = create_app(memory, load_manager_settings(port=listener.getsockname()[1]))
        server = server_for(app)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield app
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def words(response):
    """The text of a page, on one line."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first.click()
    page.wait_for_load_state()
