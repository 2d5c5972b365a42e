"""Random values of any record of the model."""

from msgspec import inspect as types


def sample(kind, rng):
    return _value(types.type_info(kind), rng)


def _value(info, rng):
    match info:
        case types.Metadata():
            return _value(info.type, rng)
        case types.UnionType():
            return _value(rng.choice(info.types), rng)
        case types.StructType():
            return info.cls(**{field.name: _value(field.type, rng) for field in info.fields})
        case types.ListType():
            return [_value(info.item_type, rng) for _ in range(rng.randrange(3))]
        case types.VarTupleType():
            return tuple(_value(info.item_type, rng) for _ in range(rng.choice([0, 0, 1, 1, 2])))
        case types.DictType():
            return {_value(info.key_type, rng): _value(info.value_type, rng) for _ in range(rng.randrange(3))}
        case types.EnumType():
            return rng.choice(list(info.cls))
        case types.LiteralType():
            return rng.choice(info.values)
        case types.IntType():
            return rng.randint(-(2**62) if info.ge is None else info.ge, 2**62 if info.le is None else info.le)
        case types.FloatType():
            return rng.uniform(1, 1000)
        case types.StrType():
            return "".join(rng.choices("abé名🙂", k=rng.randint(1, 5)))
        case types.BytesType():
            return rng.randbytes(rng.randrange(5))
        case types.BoolType():
            return rng.random() < 0.5
        case types.NoneType():
            return None
    raise TypeError(info)
