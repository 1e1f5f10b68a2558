package credentials

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A token file is the magic, a version byte and one of these:
//
//	version 0: count, count × (alias, identifier, password, kind, service),
//	           count, count × (alias, secret), all in Hadoop's Writable encoding
//	version 1: a length-prefixed protobuf {1: tokens, 2: secrets}, each a repeated
//	           {1: alias, 2: {1: identifier, 2: password, 3: kind, 4: service}, 3: secret}
const (
	magic           = "HDTS"
	versionWritable = 0
	versionProtobuf = 1
)

var errDamaged = errors.New("the token file is cut short or damaged; fetch the tokens again")

// Parse decodes a token file of either version.
func Parse(content []byte) (*Credentials, error) {
	body, ok := bytes.CutPrefix(content, []byte(magic))
	if !ok || len(body) == 0 {
		return nil, errors.New("not a Hadoop token file")
	}
	c := &Credentials{Tokens: map[string]Token{}, Secrets: map[string][]byte{}}
	switch version := body[0]; version {
	case versionWritable:
		ok = c.parseWritable(body[1:])
	case versionProtobuf:
		ok = c.parseProtobuf(body[1:])
	default:
		return nil, fmt.Errorf("token file version %d is not supported; write version 0 or 1", version)
	}
	if !ok {
		return nil, errDamaged
	}
	return c, nil
}

// Marshal encodes a token file of version 0, which every Hadoop reads.
func (c Credentials) Marshal() []byte {
	out := appendLength(append([]byte(magic), versionWritable), len(c.Tokens))
	for _, alias := range slices.Sorted(maps.Keys(c.Tokens)) {
		token := c.Tokens[alias]
		out = appendFields(out, []byte(alias), token.Identifier, token.Password, []byte(token.Kind),
			[]byte(token.Service))
	}
	out = appendLength(out, len(c.Secrets))
	for _, alias := range slices.Sorted(maps.Keys(c.Secrets)) {
		out = appendFields(out, []byte(alias), c.Secrets[alias])
	}
	return out
}

func (c *Credentials) parseWritable(body []byte) bool {
	in := writableReader{rest: body}
	for range in.length() {
		alias := string(in.field())
		c.Tokens[alias] = Token{
			Identifier: in.field(), Password: in.field(), Kind: string(in.field()), Service: string(in.field()),
		}
	}
	for range in.length() {
		alias := string(in.field())
		c.Secrets[alias] = in.field()
	}
	return !in.failed
}

func (c *Credentials) parseProtobuf(body []byte) bool {
	message, n := protowire.ConsumeBytes(body)
	file, ok := parseMessage(message)
	if n < 0 || !ok {
		return false
	}
	for _, encoded := range file[1] {
		entry, entryOK := parseMessage(encoded)
		token, tokenOK := parseMessage(entry.last(2))
		if !entryOK || !tokenOK {
			return false
		}
		c.Tokens[string(entry.last(1))] = Token{
			Identifier: token.last(1), Password: token.last(2), Kind: string(token.last(3)),
			Service: string(token.last(4)),
		}
	}
	for _, encoded := range file[2] {
		entry, ok := parseMessage(encoded)
		if !ok {
			return false
		}
		c.Secrets[string(entry.last(1))] = entry.last(3)
	}
	return true
}

// message holds the length-delimited fields of a protobuf, the only kind that is needed here.
type message map[protowire.Number][][]byte

func parseMessage(encoded []byte) (message, bool) {
	fields := message{}
	for len(encoded) > 0 {
		number, kind, size := protowire.ConsumeField(encoded)
		if size < 0 {
			return nil, false
		}
		if kind == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			value, _ := protowire.ConsumeBytes(encoded[tagSize:])
			fields[number] = append(fields[number], bytes.Clone(value))
		}
		encoded = encoded[size:]
	}
	return fields, true
}

func (m message) last(number protowire.Number) []byte {
	if values := m[number]; len(values) > 0 {
		return values[len(values)-1]
	}
	return nil
}
