package yarn

import (
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/treadle-ml/treadle/internal/hadoop/rpc"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// fakeDaemon is a Hadoop RPC server on loopback, for the faults that real daemons do not show on
// demand. It gives scripted replies and records the calls.
type fakeDaemon struct {
	address string
	offers  []*wire.Sasl_Offer

	mu      sync.Mutex
	replies []any // a proto.Message, an exception, rawBytes, hangUp{} or stall
	calls   []fakeCall
}

type (
	exception struct{ class, message string }
	rawBytes  string // sent as they are, before hanging up
	hangUp    struct{}
	stall     func() // called in place of answering
)

type fakeCall struct {
	method string
	login  string // a user's name or a token's identifier
	body   rpc.Frame
}

func simpleOffer() *wire.Sasl_Offer {
	return &wire.Sasl_Offer{Method: new("SIMPLE"), Mechanism: new("")}
}

func tokenOffer(qop string) *wire.Sasl_Offer {
	return &wire.Sasl_Offer{
		Method: new("TOKEN"), Mechanism: new("DIGEST-MD5"), Protocol: new(""), ServerId: new("default"),
		Challenge: []byte(`realm="default",nonce="n",qop="` + qop + `",charset=utf-8,algorithm=md5-sess`),
	}
}

// fakeToken returns a token that a fakeDaemon accepts.
func fakeToken(name string) *wire.Token {
	return &wire.Token{
		Identifier: []byte(name), Password: []byte("password of " + name), Kind: new(""), Service: new(""),
	}
}

func startDaemon(t *testing.T, replies ...any) *fakeDaemon {
	return startDaemonOffering(t, []*wire.Sasl_Offer{tokenOffer("auth"), simpleOffer()}, replies...)
}

func startDaemonOffering(t *testing.T, offers []*wire.Sasl_Offer, replies ...any) *fakeDaemon {
	listener := listen(t)
	d := &fakeDaemon{address: listener.Addr().String(), offers: offers, replies: replies}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() {
				_ = d.serve(socket) // The client sees any failure as a broken connection.
				_ = socket.Close()
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		serving.Wait() // This hangs if a client leaks a connection.
	})
	return d
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

func (d *fakeDaemon) recorded() []fakeCall {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.calls
}

func (d *fakeDaemon) take(call fakeCall) any {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls = append(d.calls, call)
	if len(d.replies) == 0 {
		return exception{"test.ScriptEnded", "unexpected " + call.method}
	}
	reply := d.replies[0]
	d.replies = d.replies[1:]
	return reply
}

func (d *fakeDaemon) serve(socket net.Conn) error {
	login, err := d.logIn(socket)
	for err == nil {
		var method wire.Method
		id, body, readErr := readRequest(socket, &method)
		if readErr != nil {
			return readErr
		}
		switch reply := d.take(fakeCall{method.GetName(), login, body}).(type) {
		case proto.Message:
			err = writeReply(socket, id, reply)
		case exception:
			err = writeFrame(socket, &wire.ResponseHeader{
				CallId: &id, Status: wire.ResponseHeader_ERROR.Enum(), ExceptionClass: &reply.class,
				ErrorMessage: &reply.message,
			})
		case stall:
			reply()
		case rawBytes:
			_, err = io.WriteString(socket, string(reply))
			return err
		case hangUp:
			return nil
		}
	}
	return err
}

func (d *fakeDaemon) logIn(socket net.Conn) (string, error) {
	if _, err := io.CopyN(io.Discard, socket, 7); err != nil {
		return "", err
	}
	var negotiation wire.Sasl
	id, _, err := readRequest(socket, &negotiation)
	err = errors.Join(err, writeReply(socket, id, &wire.Sasl{State: wire.Sasl_NEGOTIATE.Enum(), Offers: d.offers}))
	if _, _, readErr := readRequest(socket, &negotiation); err != nil || readErr != nil {
		return "", errors.Join(err, readErr)
	}
	var holder string
	if fields := digestFields.FindStringSubmatch(string(negotiation.GetToken())); fields != nil {
		var proof string
		holder, proof = serverProof(fields[1], fields[2])
		err = writeReply(socket, id, &wire.Sasl{State: wire.Sasl_SUCCESS.Enum(), Token: []byte("rspauth=" + proof)})
	}
	var introduction wire.ConnectionContext
	_, _, readErr := readRequest(socket, &introduction)
	return holder + introduction.GetUser().GetEffective(), errors.Join(err, readErr)
}

var digestFields = regexp.MustCompile(`username="(.*?)".*cnonce="(.*?)"`)

func serverProof(username, clientNonce string) (holder, proof string) {
	hash := func(parts ...string) []byte {
		sum := md5.Sum([]byte(strings.Join(parts, ":")))
		return sum[:]
	}
	hexHash := func(parts ...string) string { return fmt.Sprintf("%x", hash(parts...)) }
	name, _ := base64.StdEncoding.DecodeString(username) // A bad name gives a proof that the client refuses.
	password := base64.StdEncoding.EncodeToString(fakeToken(string(name)).GetPassword())
	session := hexHash(string(hash(username, "default", password)), "n", clientNonce)
	return string(name), hexHash(session, "n", "00000001", clientNonce, "auth", hexHash("", "/default"))
}

func readRequest(socket net.Conn, first proto.Message) (callID uint32, rest rpc.Frame, err error) {
	frame, err := rpc.ReadFrame(socket)
	if err != nil {
		return 0, nil, err
	}
	var header wire.RequestHeader
	err = errors.Join(frame.Next(&header), frame.Next(first))
	return uint32(header.GetCallId()), frame, err
}

func writeReply(socket net.Conn, callID uint32, body proto.Message) error {
	return writeFrame(socket, &wire.ResponseHeader{CallId: &callID, Status: wire.ResponseHeader_SUCCESS.Enum()}, body)
}

func writeFrame(socket net.Conn, messages ...proto.Message) error {
	frame, err := rpc.EncodeFrame(messages...)
	if err == nil {
		_, err = socket.Write(frame)
	}
	return err
}
