//go:build linux && (amd64 || arm64)

package client

// packer is the little of msgpack that the protocol needs. Maps, arrays and words must be short.
type packer []byte

func (p packer) fields(count byte) packer { return append(p, 0x80|count) }

func (p packer) items(count byte) packer { return append(p, 0x90|count) }

func (p packer) word(text string) packer {
	return append(append(p, 0xa0|byte(len(text))), text...)
}

func (p packer) number(value uint64) packer { return append(p, 0xcf).bigEndian(value, 8) }

func (p packer) bytesHead(size int) packer { return append(p, 0xc6).bigEndian(uint64(size), 4) }

func (p packer) bytes(data string) packer { return append(p.bytesHead(len(data)), data...) }

func (p packer) bigEndian(value uint64, width int) packer {
	for at := width - 1; at >= 0; at-- {
		p = append(p, byte(value>>(8*at)))
	}
	return p
}

func (p packer) littleEndian(value uint64) packer {
	for at := 0; at < 8; at++ {
		p = append(p, byte(value>>(8*at)))
	}
	return p
}

// value is a number, or a string of text or bytes.
type value struct {
	number uint64
	text   string
}

// unpack reads a map's fields, up to the first one that is neither a number nor a string.
func unpack(data []byte) map[string]value {
	fields := map[string]value{}
	if len(data) == 0 || data[0]&0xf0 != 0x80 {
		return fields
	}
	for data = data[1:]; ; {
		name, rest, hasName := unpackValue(data)
		item, rest, hasItem := unpackValue(rest)
		if !hasName || !hasItem {
			return fields
		}
		fields[name.text], data = item, rest
	}
}

func unpackValue(data []byte) (item value, rest []byte, isValid bool) {
	if len(data) == 0 {
		return
	}
	kind, width, isString := data[0], 0, true
	switch {
	case kind < 0x80:
		item.number, isString = uint64(kind), false
	case kind&0xe0 == 0xa0:
		item.number = uint64(kind & 0x1f)
	case kind >= 0xc4 && kind <= 0xc6:
		width = 1 << (kind - 0xc4)
	case kind >= 0xcc && kind <= 0xcf:
		width, isString = 1<<(kind-0xcc), false
	case kind >= 0xd9 && kind <= 0xdb:
		width = 1 << (kind - 0xd9)
	default:
		return
	}
	if len(data) <= width {
		return
	}
	for _, part := range data[1 : 1+width] {
		item.number = item.number<<8 | uint64(part)
	}
	if rest = data[1+width:]; !isString {
		return item, rest, true
	}
	if item.number > uint64(len(rest)) {
		return value{}, nil, false
	}
	return value{text: string(rest[:item.number])}, rest[item.number:], true
}
