package yarn

import (
	"net"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadooprpc/wire"
)

// These fields serve only to visit each node, and the wire's messages do not declare them.
const (
	askRelaxesField         protowire.Number = 5
	nodeRackField           protowire.Number = 3
	scheduledResourcesField protowire.Number = 7

	scheduledCores = 1
)

// toNodeWire spells out an ask for one node. YARN wants it at each level, and keeps it from spreading
// to the rack or the cluster only if those entries say so.
func (a Ask) toNodeWire() (entries []*wire.Ask) {
	// The scheduler knows a node by one of these names. See avoidedNodes.
	host, _, _ := net.SplitHostPort(a.Node.Address)
	for _, location := range []string{a.Node.Address, host, a.Node.Rack, anyNode} {
		entry := a.toWire()
		entry.Location, entry.Label = &location, nil
		if location == anyNode {
			entry.Label = &a.Label // an empty one overrides the application's and the queue's
		}
		if location == anyNode || location == a.Node.Rack {
			entry.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, askRelaxesField, protowire.VarintType), 0))
		}
		entries = append(entries, entry)
	}
	return entries
}

func rackOf(node *wire.NodesResponse_Node) (rack string) {
	for _, value := range undeclared(node, nodeRackField, protowire.BytesType) {
		rack, _ = protowire.ConsumeString(value)
	}
	return rack
}

// CountsCores says whether the scheduler counts more than memory, which only a registered master is told.
func (m *Master) CountsCores() bool { return m.countsCores.Load() }

func countsCores(registered *wire.RegisterResponse) bool {
	for _, value := range undeclared(registered, scheduledResourcesField, protowire.VarintType) {
		if kind, _ := protowire.ConsumeVarint(value); kind == scheduledCores {
			return true
		}
	}
	return false
}

// undeclared returns the encoded values of a field.
func undeclared(message proto.Message, wanted protowire.Number, wantedType protowire.Type) (values [][]byte) {
	for rest := message.ProtoReflect().GetUnknown(); len(rest) > 0; {
		number, kind, tagSize := protowire.ConsumeTag(rest) // decoding the message has checked them all
		end := tagSize + protowire.ConsumeFieldValue(number, kind, rest[tagSize:])
		if number == wanted && kind == wantedType {
			values = append(values, rest[tagSize:end])
		}
		rest = rest[end:]
	}
	return values
}
