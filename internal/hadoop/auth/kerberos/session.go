package kerberos

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/etype"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// A wrap token of RFC 4121 is a header and a body, which the sender may have rotated to the right:
//
//	header: 05 04, flags, FF, extra count (2), rotation (2), sequence number (8)
//	signed: message, checksum(message, header without the two counts); extra is the checksum's size
//	sealed: encrypt(message, extra bytes of padding, header without the rotation)
const (
	headerBytes      = 16
	flagFromAcceptor = 1
	flagSealed       = 2

	// requestPrefix is the mechanism's object id, and the token id of an AP-REQ.
	requestPrefix = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01\x00"
)

var errForged = errors.New("a message from the server failed Kerberos's integrity check")

// Session is the client's end of a GSS-API context. Each session has a key of its own, so the first message that
// unwraps proves who the server is. It is not safe for concurrent use.
type Session struct {
	// Sealed says that messages are encrypted in both directions, and not only signed.
	Sealed bool

	cipher         etype.EType
	key            []byte
	sent, expected uint64
	hasReceived    bool
}

// Open returns a session with a service, and the token that starts it.
func (l *Login) Open(ctx context.Context, service Principal) (*Session, []byte, error) {
	granted, err := l.awaitTicket(ctx, service)
	if err != nil {
		return nil, nil, err
	}
	var shown messages.Ticket
	if err := shown.Unmarshal(granted.encoded); err != nil {
		return nil, nil, err
	}
	// Older types of key have tokens of other formats, so such a ticket carries an AES key.
	keyType := granted.key.KeyType
	if keyType == etypeID.RC4_HMAC || keyType == etypeID.DES3_CBC_SHA1_KD {
		keyType = etypeID.AES128_CTS_HMAC_SHA1_96
	}
	cipher, err := crypto.GetEtype(keyType)
	if err != nil {
		return nil, nil, err
	}
	authenticator, err := types.NewAuthenticator(l.Principal.Realm, l.Principal.wireName())
	if err != nil {
		return nil, nil, err
	}
	key := make([]byte, cipher.GetKeyByteSize())
	if keyType == granted.key.KeyType {
		key = make([]byte, len(granted.key.KeyValue)) // gokrb5 has the size of one type wrong
	}
	rand.Read(key)
	authenticator.SubKey = types.EncryptionKey{KeyType: keyType, KeyValue: key}
	// The size of the channel bindings, none of them, and the flags.
	gssOptions := binary.LittleEndian.AppendUint32(append([]byte{16, 0, 0, 0}, make([]byte, 16)...),
		gssapi.ContextFlagReplay|gssapi.ContextFlagSequence|gssapi.ContextFlagConf|gssapi.ContextFlagInteg)
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: gssOptions}
	request, err := messages.NewAPReq(shown, granted.key, authenticator)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := request.Marshal()
	session := &Session{cipher: cipher, key: key, sent: uint64(authenticator.SeqNumber)}
	return session, asn1tools.AddASNAppTag(append([]byte(requestPrefix), encoded...), 0), err
}

// Wrap protects a message to the server.
func (s *Session) Wrap(message []byte) ([]byte, error) {
	header := binary.BigEndian.AppendUint64([]byte{5, 4, 0, 0xff, 0, 0, 0, 0}, s.sent)
	s.sent++
	if s.Sealed {
		header[2] = flagSealed
		_, body, err := s.cipher.EncryptMessage(s.key, slices.Concat(message, header), keyusage.GSSAPI_INITIATOR_SEAL)
		return append(header, body...), err
	}
	sum, err := s.cipher.GetChecksumHash(s.key, slices.Concat(message, header), keyusage.GSSAPI_INITIATOR_SEAL)
	binary.BigEndian.PutUint16(header[4:], uint16(len(sum)))
	return slices.Concat(header, message, sum), err
}

// Unwrap checks the server's next message, and returns its content.
func (s *Session) Unwrap(token []byte) ([]byte, error) {
	if len(token) <= headerBytes || token[0] != 5 || token[1] != 4 || token[2]&flagFromAcceptor == 0 {
		return nil, errForged
	}
	header, body := bytes.Clone(token[:headerBytes]), token[headerBytes:]
	extra, rotation := int(binary.BigEndian.Uint16(header[4:])), int(binary.BigEndian.Uint16(header[6:]))%len(body)
	body = slices.Concat(body[rotation:], body[:rotation])
	clear(header[6:8])
	var message []byte
	var intact bool
	if header[2]&flagSealed != 0 {
		message, intact = s.unseal(header, body, extra)
	} else if size := len(body) - extra; !s.Sealed && size >= 0 {
		clear(header[4:6])
		message = body[:size]
		intact = s.cipher.VerifyChecksum(s.key, slices.Concat(message, header), body[size:],
			keyusage.GSSAPI_ACCEPTOR_SEAL)
	}
	// Servers differ in where they start to count.
	number := binary.BigEndian.Uint64(header[8:])
	if !intact || s.hasReceived && number != s.expected {
		return nil, errForged
	}
	s.hasReceived = true
	s.expected = number + 1
	return message, nil
}

func (s *Session) unseal(header, body []byte, padding int) (message []byte, intact bool) {
	err := recovering(func() (err error) {
		message, err = s.cipher.DecryptMessage(s.key, body, keyusage.GSSAPI_ACCEPTOR_SEAL)
		return err
	})
	message, intact = bytes.CutSuffix(message, header)
	if err != nil || !intact || padding > len(message) {
		return nil, false
	}
	return message[:len(message)-padding], true
}
