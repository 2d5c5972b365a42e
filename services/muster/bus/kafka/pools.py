"""The pools on a Kafka cluster."""

from muster.bus.kafka.cluster import Cluster
from muster.model.topics import Topic


async def list_pools(cluster: Cluster) -> list[str]:
    """The pools under the cluster's prefix of which this client may see any topic, sorted. Creates nothing."""
    async with cluster.admin() as admin, cluster.attempt("list the topics of"):
        names = await admin.list_topics()
    parts = (name.rsplit(".", 2) for name in names if name.count(".") >= 2)
    return sorted({pool for prefix, pool, topic in parts if prefix == cluster.prefix and topic in tuple(Topic)})
