from tests.gateway.conftest import own_data_folder, pool, pool_on_each_bus

__all__ = ["own_data_folder", "pool", "pool_on_each_bus"]
