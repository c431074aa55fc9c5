"""`/metrics`, as Prometheus reads it."""

from prometheus_client.parser import text_string_to_metric_families

from support.api import Api


class Scrape:
    def __init__(self, broker):
        response = Api(broker, user=None).send("GET", "/metrics")
        assert response.ok, response.text
        families = text_string_to_metric_families(response.text)
        self.samples = [sample for family in families for sample in family.samples]
        self.names = {sample.name for sample in self.samples}

    def values(self, name, **labels):
        named = (sample for sample in self.samples if sample.name == f"waybill_{name}")
        return [sample.value for sample in named if labels.items() <= sample.labels.items()]
