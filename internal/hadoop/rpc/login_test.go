package rpc

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/msgtype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/kerberos"
	hadoopconf "github.com/treadle-ml/treadle/internal/hadoop/conf"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A fakeKDC grants every request, over UDP alone, and has its user's key under another version than the keytab does.
type fakeKDC struct {
	key     types.EncryptionKey
	tickets atomic.Int32
}

func (k *fakeKDC) logIn(t *testing.T) *kerberos.Login {
	keys, file := keytab.New(), filepath.Join(t.TempDir(), "keytab")
	must(0, keys.AddEntry("user", "REALM", "password", time.Unix(1, 0), 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	must(0, os.WriteFile(file, must(keys.Marshal()), 0o600))
	k.key = keys.Entries[0].Key
	deaf := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	socket := must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", deaf.Addr().String()))
	t.Cleanup(func() { _, _ = socket.Close(), deaf.Close() })
	go func() {
		for peer, err := deaf.Accept(); err == nil; peer, err = deaf.Accept() {
			_ = peer.Close()
		}
	}()
	go func() {
		for request := make([]byte, 1<<14); ; {
			size, peer, err := socket.ReadFrom(request)
			if err != nil {
				return
			}
			_, _ = socket.WriteTo(k.answer(request[:size]), peer)
		}
	}()
	settings := map[string][]string{
		"libdefaults/dns_lookup_kdc": {"false"}, "realms/REALM/kdc": {socket.LocalAddr().String()},
	}
	return must(kerberos.FromKeytab(kerberos.Config{Settings: settings}, "user@REALM", file))
}

func (k *fakeKDC) answer(request []byte) []byte {
	var first messages.ASReq
	if first.Unmarshal(request) == nil {
		return must((&messages.ASRep{
			KDCRepFields: k.grant(first.ReqBody, msgtype.KRB_AS_REP, keyusage.AS_REP_ENCPART),
		}).Marshal())
	}
	var second messages.TGSReq
	must(0, second.Unmarshal(request))
	k.tickets.Add(1)
	return must((&messages.TGSRep{
		KDCRepFields: k.grant(second.ReqBody, msgtype.KRB_TGS_REP, keyusage.TGS_REP_ENCPART_SESSION_KEY),
	}).Marshal())
}

func (k *fakeKDC) grant(asked messages.KDCReqBody, kind int, usage uint32) messages.KDCRepFields {
	const keyVersion = 5
	now := time.Now().UTC()
	secret := messages.EncKDCRepPart{
		Key: k.key, LastReqs: []messages.LastReq{}, Nonce: asked.Nonce, Flags: types.NewKrbFlags(),
		AuthTime: now, StartTime: now, EndTime: now.Add(time.Hour), SRealm: asked.Realm, SName: asked.SName,
	}
	sealed := must(crypto.GetEncryptedData(must(secret.Marshal()), k.key, usage, keyVersion))
	ticket := messages.Ticket{TktVNO: 5, Realm: asked.Realm, SName: asked.SName, EncPart: sealed}
	return messages.KDCRepFields{
		PVNO: 5, MsgType: kind, CRealm: asked.Realm, CName: asked.CName, Ticket: ticket, EncPart: sealed,
	}
}

// methodsTried dials a server that refuses every login.
func methodsTried(t *testing.T, login Login) (methods []string) {
	listener, tried := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")), make(chan string, 9)
	go func() {
		defer close(tried)
		for peer, err := listener.Accept(); err == nil; peer, err = listener.Accept() {
			tried <- refuse(peer)
		}
	}()
	service := Service{
		Login:  func() Login { return login },
		Policy: PolicyOf(hadoopconf.Conf{"key": "nn/host@REALM"}, "key"),
	}
	_, err := dial(t.Context(), listener.Addr().String(), service, make([]byte, 16))
	if !IsRemote(err, "SaslException") {
		t.Errorf("got %v", err)
	}
	_ = listener.Close()
	for method := range tried {
		methods = append(methods, method)
	}
	return methods
}

func refuse(peer net.Conn) (method string) {
	defer peer.Close() //nolint:errcheck // not under test
	must(io.ReadFull(peer, make([]byte, len(preamble))))
	must(ReadFrame(peer))
	id := int32(callIDSASL)
	header := &wire.ResponseHeader{CallId: new(uint32(id)), Status: wire.ResponseHeader_SUCCESS.Enum()}
	must(peer.Write(must(EncodeFrame(header, &wire.Sasl{State: wire.Sasl_NEGOTIATE.Enum(), Offers: []*wire.Sasl_Offer{
		{
			Method:    new("TOKEN"),
			Mechanism: new("DIGEST-MD5"),
			Challenge: []byte(`realm="default",nonce="n",qop="auth",algorithm=md5-sess`),
		},
		{Method: new("KERBEROS"), Mechanism: new("GSSAPI"), Protocol: new("nn"), ServerId: new("host")},
	}}))))
	var choice wire.Sasl
	frame := must(ReadFrame(peer))
	must(0, errors.Join(frame.Next(&wire.RequestHeader{}), frame.Next(&choice)))
	header.Status, header.ExceptionClass = wire.ResponseHeader_FATAL.Enum(), new("javax.security.sasl.SaslException")
	must(peer.Write(must(EncodeFrame(header))))
	return choice.GetOffers()[0].GetMethod()
}

var someToken = &wire.Token{Identifier: []byte("who"), Password: []byte("secret")}

func TestARefusedTicketIsReplacedByANewOneOrByTheToken(t *testing.T) {
	kdc := &fakeKDC{}
	login := Login{User: "user", Kerberos: kdc.logIn(t)}
	if got := methodsTried(t, login); !slices.Equal(got, []string{"KERBEROS", "KERBEROS"}) || kdc.tickets.Load() != 2 {
		t.Errorf("it tried %v, with %d tickets", got, kdc.tickets.Load())
	}
	login.Token = someToken
	if got := methodsTried(t, login); !slices.Equal(got, []string{"KERBEROS", "TOKEN"}) {
		t.Errorf("it tried %v", got)
	}
}
