package datanode

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/digest"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// magic opens a login. It is sent where a plain request has its version.
const magic = "\xde\xad\xbe\xef"

// logIn is DIGEST-MD5 in two round trips. It returns the stream on which the connection goes on.
func logIn(conn io.ReadWriter, name string, password []byte, protection digest.Choice) (io.ReadWriter, error) {
	if _, err := io.WriteString(conn, magic); err != nil {
		return nil, err
	}
	challenge, err := exchange(conn, &wire.TransferSasl{Payload: []byte{}})
	if err != nil {
		return nil, fmt.Errorf("%w; check that %s has the cluster's value", err, protection.Key)
	}
	answer, err := digest.Login{
		Username: name, Password: encode(password), URI: "hdfs/0", ClientNonce: rand.Text(), Choose: protection.Choose,
	}.Answer(challenge.GetPayload())
	if err != nil {
		return nil, err
	}
	response := &wire.TransferSasl{Payload: answer.Response}
	if answer.Protection == digest.Privacy {
		response.Ciphers = []*wire.TransferSasl_Cipher{{Suite: wire.TransferSasl_Cipher_AES_CTR.Enum()}}
	}
	outcome, err := exchange(conn, response)
	if err == nil {
		err = answer.Verify(outcome.GetPayload())
	}
	switch {
	case err != nil:
		return nil, err
	case answer.Protection == digest.Authentication:
		return conn, nil
	case answer.Protection == digest.Privacy && len(outcome.GetCiphers()) > 0:
		return withAES(conn, answer.Layer, outcome.GetCiphers()[0])
	}
	return &digest.Stream{
		Wrapper: answer.Layer,
		Send: func(wrapped []byte) error {
			_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(wrapped))), wrapped...))
			return err
		},
		Receive: func() ([]byte, error) { return rpc.ReadFrame(conn) },
	}, nil
}

func exchange(conn io.ReadWriter, message *wire.TransferSasl) (*wire.TransferSasl, error) {
	message.Status = wire.TransferSasl_SUCCESS.Enum()
	if _, err := protodelim.MarshalTo(conn, message); err != nil {
		return nil, err
	}
	reply := &wire.TransferSasl{}
	if err := protodelim.UnmarshalFrom(byteReader{conn}, reply); errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	if reply.GetStatus() != wire.TransferSasl_SUCCESS {
		return nil, fmt.Errorf("it says: %s", reply.GetMessage())
	}
	return reply, nil
}

// A byteReader does not read ahead.
type byteReader struct{ io.Reader }

func (r byteReader) ReadByte() (byte, error) {
	var one [1]byte
	_, err := io.ReadFull(r.Reader, one[:])
	return one[0], err
}

// withAES switches to AES-CTR. DIGEST-MD5's slow ciphers then serve only to carry the AES keys.
func withAES(conn io.ReadWriter, layer *digest.Layer, negotiated *wire.TransferSasl_Cipher) (io.ReadWriter, error) {
	sending, err := newCounter(layer, negotiated.GetInKey(), negotiated.GetInIv())
	if err != nil {
		return nil, err
	}
	receiving, err := newCounter(layer, negotiated.GetOutKey(), negotiated.GetOutIv())
	return struct {
		io.Reader
		io.Writer
	}{cipher.StreamReader{S: receiving, R: conn}, &encrypter{keystream: sending, conn: conn}}, err
}

// An encrypter is like cipher.StreamWriter, but does not allocate for each write.
type encrypter struct {
	keystream cipher.Stream
	conn      io.Writer
	sealed    []byte
}

func (e *encrypter) Write(data []byte) (int, error) {
	e.sealed = slices.Grow(e.sealed[:0], len(data))[:len(data)]
	e.keystream.XORKeyStream(e.sealed, data)
	return e.conn.Write(e.sealed)
}

func newCounter(layer *digest.Layer, wrappedKey, start []byte) (cipher.Stream, error) {
	key, err := layer.Unwrap(wrappedKey)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil || len(start) != aes.BlockSize {
		return nil, errors.New("its key for AES is malformed")
	}
	return cipher.NewCTR(block, start), nil
}
