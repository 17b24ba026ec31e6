"""Text from a cloud stays text. src/tests/routes/text.rs shows it for the text of users."""

from harness import specs
from harness.api import expect


def test_text_that_a_cloud_repeats_starts_no_line_in_the_log_or_on_the_screen(light_stack):
    api, words = light_stack.serve().api, "no\nERROR forged\r\x1b[2J"
    light_stack.cloud.fault("fail", "container.projects.locations.clusters.create", status=400, message=words)
    job = expect(api.put("/v1/clusters/shop", json=specs.small_gke_cluster()), 202)["job"]["id"]
    assert words in api.wait(job, "failed")["error"]["message"]
    shown = light_stack.cli("job", job, "--follow", succeeds=False)
    light_stack.replicas[0].stop()
    for text in (light_stack.logs(), shown.stdout + shown.stderr):
        assert "forged" in text
        assert "\x1b" not in text
        assert not [line for line in text.splitlines() if line.startswith("ERROR forged")]
