"""Lines of a scenario."""


def node(name="n1", at=0, cores=4):
    return {"at": at, "type": "node.add", "node": name, "capacity": {"vcore": cores}}


def job(name, at=0, cores=4, queue="root.ml", **ask):
    asks = [{"ask": "work", "resources": {"vcore": cores}, **ask}]
    fields = {"app": name, "user": "kim", "queue": queue, "asks": asks, "autoComplete": True}
    return {"at": at, "type": "app.submit", **fields}
