package digest

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"testing"
)

type recording struct {
	qop, cipher, nonce, clientNonce, proof string
	toServer, toClient                     []string
}

// The first fills a block of 3DES exactly, with its signature.
var recordedMessages = []string{"first!", "the second"}

// recordings are of JDK 17's client and server, each wrapping recordedMessages.
var recordings = []recording{
	{
		"auth-int", "", "NwIJyRFPXsEDpgQcqZDcCpnHligOhAafPJiarJr/", "FhFKjpEZmSJkPaAtMB3mZJbyW06PvdhVxj4+2tOZ",
		"rspauth=8dfd89a2f07bf72587786eb9d71193d5",
		[]string{
			"6669727374218150647a174bfdcdca92000100000000", "746865207365636f6e647bff6e345db61985022f000100000001",
		},
		[]string{
			"6669727374219f9babd23037b6be2add000100000000", "746865207365636f6e64a5062a9704b78ff9ead4000100000001",
		},
	},
	{
		"auth-conf", "rc4", "PIFCiZ7e6IaAWzZiNC2kTyqckJ8Y4b95gCSxTVtm", "Hqe55mkND1jwOzuYP6gD+vTfx2XPoD2xGeJe/+5N",
		"rspauth=318a6f3a23355227390654cfb7f345fc",
		[]string{
			"572a538af606cd87896406de1fc1d090000100000000", "5e2829f9eb77e0d90bd173e907a77f04ae614796000100000001",
		},
		[]string{
			"d883f28276165bf02ef84519119f271c000100000000", "1fc1abe1a60def8a02d2d1c19e32e4eeb92938e3000100000001",
		},
	},
	{
		"auth-conf", "3des", "dj3c6GW0v7C7c0jLXUUOU5QSqpMP72jo6ZKQBVZg", "DdghS9ssAXrjbbPvkKlCuNFNfVjMFnB21GkO0fFn",
		"rspauth=91907fdbbfc680d553924e2f8958ba2e",
		[]string{
			"698ed4119bfb227126ba31647ae957c4779908f57572de2e000100000000",
			"6e8c7209020c48fc6c0c20ffbe183951c8ce29e0c1295478000100000001",
		},
		[]string{
			"48d12b6f58a0b1a61dfda6f6011722199beaaa1717adfa52000100000000",
			"b8c483aff7d6b7b0ea3af872eeb5580f193b5b1aaf980147000100000001",
		},
	},
}

func (r recording) logIn(t *testing.T) *Layer {
	t.Helper()
	login := Login{
		Username: "user", Password: "secret", URI: "hdfs/0", ClientNonce: r.clientNonce, Choose: Choice{}.Choose,
	}
	answer, err := login.Answer(fmt.Appendf(nil, `realm="0",nonce=%q,qop=%q,cipher=%q,algorithm=md5-sess`,
		r.nonce, r.qop, r.cipher))
	err = errors.Join(err, answer.Verify([]byte(r.proof)))
	if err != nil {
		t.Fatal(err)
	}
	return answer.Layer
}

func (r recording) received(index int) []byte {
	wrapped, _ := hex.DecodeString(r.toClient[index])
	return wrapped
}

func TestLayersAgreeWithJava(t *testing.T) {
	for _, r := range recordings {
		layer := r.logIn(t)
		for i, message := range recordedMessages {
			if got, err := layer.Wrap([]byte(message)); hex.EncodeToString(got) != r.toServer[i] || err != nil {
				t.Errorf("%s %s: %q is wrapped as %x, %v", r.qop, r.cipher, message, got, err)
			}
			if got, err := layer.Unwrap(r.received(i)); string(got) != message || err != nil {
				t.Errorf("%s %s: %q is unwrapped as %q, %v", r.qop, r.cipher, message, got, err)
			}
		}
	}
}

func TestAMessageThatIsChangedCutOrOutOfTurnIsRefused(t *testing.T) {
	for _, r := range recordings {
		reflected, _ := hex.DecodeString(r.toServer[0])
		forgeries := [][]byte{r.received(1), reflected}
		for at := range r.received(0) {
			changed := r.received(0)
			changed[at] ^= 0x10
			forgeries = append(forgeries, changed, r.received(0)[:at])
		}
		for _, forgery := range forgeries {
			if got, err := r.logIn(t).Unwrap(forgery); !errors.Is(err, errForged) {
				t.Errorf("%s %s: got %q, %v", r.qop, r.cipher, got, err)
			}
		}
	}
}

func TestAStreamCutsWhatJavaCouldNotReceive(t *testing.T) {
	const javasBuffer = 64 << 10
	direction := func() *Layer { return recordings[0].logIn(t) }
	var sent [][]byte
	stream := &Stream{
		Wrapper: &Layer{out: direction().out, in: direction().out},
		Send: func(wrapped []byte) error {
			sent = append(sent, wrapped)
			if len(wrapped) > javasBuffer {
				t.Errorf("a message has %d bytes", len(wrapped))
			}
			return nil
		},
		Receive: func() (wrapped []byte, _ error) {
			if len(sent) == 0 {
				return nil, io.EOF
			}
			wrapped, sent = sent[0], sent[1:]
			return wrapped, nil
		},
	}
	data := bytes.Repeat([]byte("0123456"), javasBuffer)
	if n, err := stream.Write(data); n != len(data) || err != nil {
		t.Fatalf("wrote %d bytes, %v", n, err)
	}
	if got, err := io.ReadAll(stream); !bytes.Equal(got, data) || err != nil {
		t.Errorf("read %d bytes of %d, %v", len(got), len(data), err)
	}
}
