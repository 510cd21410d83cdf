"""Adds fields to an object in Kubernetes' protobuf encoding. That takes no schema: appended fields are merged in."""

MEDIA_TYPE = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_OBJECT = 2  # the field of the envelope that holds the object


def field(number: int, value: bytes | str) -> bytes:
    """A field that holds text or a message."""
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def merged(envelope: bytes, fields: bytes) -> bytes:
    result, at = _MAGIC, len(_MAGIC)
    while at < len(envelope):  # each of its fields is a tag of one byte, a length and the data
        number, at = envelope[at] >> 3, at + 1
        digits = envelope[at : next(end for end in range(at, len(envelope)) if envelope[end] < 128) + 1]
        start = at + len(digits)
        at = start + sum((digit & 127) << 7 * place for place, digit in enumerate(digits))
        result += field(number, envelope[start:at] + fields * (number == _OBJECT))
    return result


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
