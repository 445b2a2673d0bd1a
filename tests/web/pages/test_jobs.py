import pytest

from tests.support.browser import chromium, drawn, visit  # noqa: F401
from tests.support.jobs import small_site
from tests.support.web import serving

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving("--data", small_site(tmp_path_factory.mktemp("jobs"))) as served:
        yield served


def test_a_search_leads_to_the_report(client, chromium):  # noqa: F811
    with visit(chromium, f"{client.base_url}/jobs") as page:
        assert page.locator("tbody tr").count() == 3
        page.get_by_label("Search").fill("fold")
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**text=fold**")
        assert page.locator("tbody tr").count() == 1
        page.get_by_role("link", name="7", exact=True).click()
        page.wait_for_url("**/jobs/report?**")
        drawn(page)
        assert "<b>fold</b>" in page.locator("h1").inner_text()
        requests = ["#SBATCH --ntasks=1 --cpus-per-task=2", "#SBATCH --mem=5G"]
        assert page.locator(".advice code").all_inner_texts() == requests
        lines = page.evaluate("document.querySelector('[data-figure]').data.map(line => [line.name, line.y[0]])")
        assert lines == [["CPU", 2], ["requested", 8], ["Memory", 4], ["requested", 16]]


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/jobs/report?job=2.0", 200, "2 jobs have this id"),
        ("/jobs/report?job=2.0@s", 200, "no samples"),
        ("/jobs/report?job=99", 404, "no such job"),
        ("/jobs?text=zzz", 200, "No job matches"),
        ("/jobs?since=soon", 400, "is not a time"),
    ],
)
def test_every_dead_end_is_explained(client, address, status, words):
    reply = client.get(address)
    assert reply.status_code == status
    assert words in reply.text
