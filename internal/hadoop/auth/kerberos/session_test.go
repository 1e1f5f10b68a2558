package kerberos

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/types"
)

var someKey = types.EncryptionKey{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: []byte("0123456789abcdef")}

func newSession(sealed bool) *Session {
	return &Session{Sealed: sealed, cipher: crypto.Aes128CtsHmacSha96{}, key: someKey.KeyValue, sent: 7}
}

func signedByServer(t *testing.T, number uint64, message string) []byte {
	t.Helper()
	token := gssapi.WrapToken{Flags: flagFromAcceptor, EC: 12, SndSeqNum: number, Payload: []byte(message)}
	signErr := token.SetCheckSum(someKey, keyusage.GSSAPI_ACCEPTOR_SEAL)
	encoded, err := token.Marshal()
	err = errors.Join(signErr, err)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// sealedByServer has three bytes of padding, and is rotated as Windows does.
func sealedByServer(t *testing.T, number uint64, message string) []byte {
	t.Helper()
	const rotation = 28
	header := binary.BigEndian.AppendUint64([]byte{5, 4, flagFromAcceptor | flagSealed, 0xff, 0, 3, 0, 0}, number)
	_, body, err := crypto.Aes128CtsHmacSha96{}.EncryptMessage(someKey.KeyValue,
		append([]byte(message+"..."), header...), keyusage.GSSAPI_ACCEPTOR_SEAL)
	if err != nil {
		t.Fatal(err)
	}
	header[7] = rotation
	return slices.Concat(header, body[len(body)-rotation:], body[:len(body)-rotation])
}

func TestWrappedMessagesAreNumberedAndProtected(t *testing.T) {
	session := newSession(false)
	for number := uint64(7); number < 9; number++ {
		var token gssapi.WrapToken
		wrapped, err := session.Wrap([]byte("call"))
		err = errors.Join(err, token.Unmarshal(wrapped, false))
		if intact, _ := token.Verify(someKey, keyusage.GSSAPI_INITIATOR_SEAL); err != nil || !intact ||
			token.SndSeqNum != number || string(token.Payload) != "call" {
			t.Errorf("got %+v, %v", token, err)
		}
	}
	wrapped, err := newSession(true).Wrap([]byte("a private call"))
	if err != nil || bytes.Contains(wrapped, []byte("private")) {
		t.Fatalf("got %q, %v", wrapped, err)
	}
	plain, err := crypto.DecryptMessage(wrapped[headerBytes:], someKey, keyusage.GSSAPI_INITIATOR_SEAL)
	if string(plain) != "a private call"+string(wrapped[:headerBytes]) || err != nil {
		t.Errorf("it holds %q, %v", plain, err)
	}
}

func TestOnlyTheServersNextMessageUnwraps(t *testing.T) {
	for sealed, fromServer := range map[bool]func(*testing.T, uint64, string) []byte{
		false: signedByServer, true: sealedByServer,
	} {
		next := fromServer(t, 41, "second")
		reflected, _ := newSession(sealed).Wrap([]byte("second"))
		forgeries := [][]byte{fromServer(t, 40, "first"), fromServer(t, 42, "third"), reflected}
		if sealed {
			forgeries = append(forgeries, signedByServer(t, 41, "second"))
		}
		for at := range next {
			changed := bytes.Clone(next)
			changed[at] ^= 1
			forgeries = append(forgeries, changed, next[:at])
		}
		session := newSession(sealed)
		if got, err := session.Unwrap(fromServer(t, 40, "first")); string(got) != "first" || err != nil {
			t.Fatalf("sealed %t: got %q, %v", sealed, got, err)
		}
		for _, forgery := range forgeries {
			if got, err := session.Unwrap(forgery); !errors.Is(err, errForged) {
				t.Errorf("sealed %t: %x gave %q, %v", sealed, forgery, got, err)
			}
		}
		if got, err := session.Unwrap(next); string(got) != "second" || err != nil {
			t.Errorf("sealed %t: got %q, %v", sealed, got, err)
		}
	}
}
