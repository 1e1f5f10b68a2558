package control

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
)

// plainClusterBytes is the size up to which addresses are not compressed, which saves most jobs a compressor's
// memory.
const plainClusterBytes = 4 << 10

// A Cluster holds each type's addresses, by index. Every task gets all of them, so it is encoded
// once: as JSON, which is compressed if it is long.
type Cluster []byte

// A clusterCarrier is a response that may have a Cluster. The cluster's bytes are sent after the response's JSON,
// since encoding so many bytes into it for every runner would be slow.
type clusterCarrier interface{ cluster() *Cluster }

func (a *runnerResponse[Result]) cluster() *Cluster {
	if response, carries := any(&a.Result).(*HeartbeatResponse); carries {
		return &response.Desired.Cluster
	}
	return new(Cluster)
}

func encodeResponse(to io.Writer, response any) error {
	err := json.NewEncoder(to).Encode(response)
	if carrier, carries := response.(clusterCarrier); carries && err == nil {
		_, err = to.Write(*carrier.cluster())
	}
	return err
}

func decodeResponse(body []byte, response any) error {
	text, rest, _ := bytes.Cut(body, []byte("\n"))
	err := json.Unmarshal(text, response)
	if carrier, carries := response.(clusterCarrier); carries && len(rest) > 0 {
		*carrier.cluster() = rest
	}
	return err
}

// PackCluster encodes the addresses of each task type. [Cluster.Addresses] decodes them.
func PackCluster(addresses map[string][]string) Cluster {
	text, _ := json.Marshal(addresses) // text cannot fail, nor can a buffer
	if len(text) <= plainClusterBytes {
		return text
	}
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(text)
	_ = packer.Close()
	return packed.Bytes()
}

// Addresses returns each task type's addresses. It returns nil for a job whose tasks do not start as a gang.
func (c Cluster) Addresses() (addresses map[string][]string) {
	var text io.Reader = bytes.NewReader(c)
	if unpacker, err := gzip.NewReader(bytes.NewReader(c)); err == nil {
		text = unpacker
	}
	_ = json.NewDecoder(text).Decode(&addresses) // it is empty, or PackCluster has made it
	return addresses
}
