"""The service's metrics, as Prometheus's own parser reads them."""

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness.api import Api


class Metrics:
    def __init__(self, service):
        with Api(service.url) as anonymous:
            self.text = anonymous.get("/metrics").raise_for_status().text
        self.families = list(text_string_to_metric_families(self.text))

    def samples(self, name, **labels):
        every = (sample for family in self.families for sample in family.samples)
        return [it for it in every if it.name == f"meshwright_{name}" and labels.items() <= it.labels.items()]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(sample.value for sample in self.samples(name, **labels))

    def gauges(self):
        every = (sample for family in self.families if family.type == "gauge" for sample in family.samples)
        return {(it.name, *sorted(it.labels.items())): it.value for it in every}
