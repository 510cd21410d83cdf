"""One device, and what selectors say of it."""

from py_scheduler.sandbox.devices import GPU_DRIVER

DEVICE = {
    "name": "card",
    "attributes": {
        "type": {"string": "gpu"},
        "model": {"string": "Example X200 NVL"},
        "slot": {"int": 3},
        "cooled": {"bool": True},
        "firmware": {"version": "12.4.0-rc.2+b7"},
        "example.com/row": {"string": "b"},
    },
    "capacity": {"memory": {"value": "96Gi"}, "power": {"value": "700500m"}},
}
A, C = (f"device.{field}['{GPU_DRIVER}']" for field in ("attributes", "capacity"))
ELSEWHERE = "device.attributes['absent.example.com']"

VERDICTS = {
    f"device.driver == '{GPU_DRIVER}' && {A}.cooled": True,
    f"{A}.slot in [1, 2]": False,
    f"{A}.slot < 3.5 && {A}.slot != '3'": True,
    f"{A}.slot > 'x'": "error",
    f"{A}.model.lowerAscii().matches('x[0-9]+ nvl$')": True,
    f"matches({A}.model, r'\\pL\\d{{3}}') && !'matches('.matches('^m.*[)]')": True,
    f"{A}.model.matches('(' + {A}.type)": "error",
    f"// it's not there\nsize({ELSEWHERE}) == 0 && '//'.size() == 2": True,
    f"{A}.model.split(' ')[1] == 'X200'": True,
    f"{A}.model": "error",
    f"{A}.absent == 1": "error",
    f"{A}.absent == 1 || {A}.cooled": True,
    f"{A}.?absent.orValue(7) == 7 && !has({A}.absent)": True,
    "device.attributes['example.com'].row == 'b'": True,
    f"has({ELSEWHERE}.row) || size({ELSEWHERE}) > 0": False,
    "'absent.example.com' in device.attributes || size(device.attributes) != 2": False,
    "device.attributes[?'absent.example.com'].hasValue()": True,
    f"{A}.model != 'device.attributes[' && 'device.attributes['.size() == 18": True,
    f"cel.bind(it, {A}, it.slot % 2 == 1)": True,
    f"sets.contains(['gpu', 'mig'], [{A}.type]) && !sets.intersects([1], [{A}.slot])": True,
    f"sets.equivalent([3, 3], [{A}.slot])": True,
    f"{C}.memory == quantity('98304Mi')": True,
    f"{C}.memory.isGreaterThan(quantity('100G')) && {C}.memory.isLessThan(quantity('100Gi'))": True,
    f"{C}.memory.compareTo(quantity('96GB')) == 0": "error",
    f"sign({C}.power.sub(701).add(quantity('0.5'))) == 0": True,
    f"{C}.power.isInteger() || {C}.power.asApproximateFloat() < 700.4": False,
    f"{C}.power.asInteger() > 0": "error",
    "isQuantity('1e3') && !isQuantity('1 K')": True,
    f"{A}.firmware == semver('12.4.0-rc.2')": True,
    f"{A}.firmware.isLessThan(semver('12.4.0')) && {A}.firmware.isGreaterThan(semver('12.4.0-rc.1'))": True,
    f"{A}.firmware.compareTo(semver('12.4.0-rc.10')) < 0": True,
    f"[{A}.firmware.major(), {A}.firmware.minor(), {A}.firmware.patch()] == [12, 4, 0]": True,
    f"{A}.firmware.isGreaterThan(semver('v012.3', true))": True,
    f"{A}.firmware.isGreaterThan(semver('12.3'))": "error",
    "isSemver('1.0', true) && !isSemver('1.0')": True,
}
