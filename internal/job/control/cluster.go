package control

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
)

// plainClusterBytes spares most jobs the memory of a compressor.
const plainClusterBytes = 4 << 10

// A Cluster holds each type's addresses, by index. Every task gets all of them, so it is encoded
// once: as JSON, which is compressed if it is long.
type Cluster []byte

// A carrier is an answer whose cluster follows its JSON, which would be slow to take so many bytes.
type carrier interface{ cargo() *Cluster }

func (a *answer[Result]) cargo() *Cluster {
	if tidings, carries := any(&a.Result).(*Tidings); carries {
		return &tidings.Orders.Cluster
	}
	return new(Cluster)
}

func encodeAnswer(to io.Writer, response any) error {
	err := json.NewEncoder(to).Encode(response)
	if loaded, carries := response.(carrier); carries && err == nil {
		_, err = to.Write(*loaded.cargo())
	}
	return err
}

func decodeAnswer(body []byte, response any) error {
	text, rest, _ := bytes.Cut(body, []byte("\n"))
	err := json.Unmarshal(text, response)
	if loaded, carries := response.(carrier); carries && len(rest) > 0 {
		*loaded.cargo() = rest
	}
	return err
}

// PackCluster is undone by [Cluster.Addresses].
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

// Addresses is nil for a job that is no gang.
func (c Cluster) Addresses() (addresses map[string][]string) {
	var text io.Reader = bytes.NewReader(c)
	if unpacker, err := gzip.NewReader(bytes.NewReader(c)); err == nil {
		text = unpacker
	}
	_ = json.NewDecoder(text).Decode(&addresses) // it is empty, or PackCluster has made it
	return addresses
}
