package digest

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rc4"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"slices"
)

// A wrapped message is: content, padding, signature (10), 00 01, sequence number (4). Privacy encrypts
// the first three, and only a block cipher has padding.
const (
	signatureBytes = 10
	trailerBytes   = 6
)

var errForged = errors.New("a message from the server failed DIGEST-MD5's integrity check")

// chooseCipher prefers what Java does. The other three ciphers have keys of at most 56 bits.
func chooseCipher(offered []string) (string, error) {
	for _, name := range []string{"3des", "rc4"} {
		if slices.Contains(offered, name) {
			return name, nil
		}
	}
	return "", fmt.Errorf("the server encrypts only with %q, and Treadle with 3des or rc4", offered)
}

// Layer signs, and perhaps encrypts, a connection's messages. Wrap and Unwrap may run at the same time.
type Layer struct{ out, in direction }

type direction struct {
	signer hash.Hash
	number uint32
	// crypt works in place, on a multiple of block bytes.
	crypt func([]byte)
	block int
}

func newLayer(session []byte, cipherName string) *Layer {
	return &Layer{
		out: newDirection(session, "client-to-server", cipherName, cipher.NewCBCEncrypter),
		in:  newDirection(session, "server-to-client", cipherName, cipher.NewCBCDecrypter),
	}
}

func newDirection(session []byte, way, cipherName string, chain func(cipher.Block, []byte) cipher.BlockMode) direction {
	signing := md5.Sum(slices.Concat(session, []byte("Digest session key to "+way+" signing key magic constant")))
	sealing := md5.Sum(slices.Concat(session, []byte("Digest H(A1) to "+way+" sealing key magic constant")))
	d := direction{signer: hmac.New(md5.New, signing[:]), crypt: func([]byte) {}, block: 1}
	switch cipherName {
	case "rc4":
		stream, _ := rc4.NewCipher(sealing[:]) // only a key's size can be wrong
		d.crypt = func(data []byte) { stream.XORKeyStream(data, data) }
	case "3des":
		first, second := desKey(sealing[:7]), desKey(sealing[7:14])
		block, _ := des.NewTripleDESCipher(slices.Concat(first, second, first)) // likewise
		mode := chain(block, sealing[8:])
		d.crypt, d.block = func(data []byte) { mode.CryptBlocks(data, data) }, des.BlockSize
	}
	return d
}

// desKey spreads 56 bits over eight bytes, whose lowest bits DES ignores.
func desKey(seven []byte) []byte {
	bits, key := binary.BigEndian.Uint64(append([]byte{0}, seven...)), make([]byte, 8)
	for i := range key {
		key[i] = byte(bits>>(49-7*i)) << 1
	}
	return key
}

// sign returns the next message's signature and trailer.
func (d *direction) sign(content []byte) (signature, trailer []byte) {
	trailer = binary.BigEndian.AppendUint32([]byte{0, 1}, d.number)
	d.number++
	d.signer.Reset()
	d.signer.Write(trailer[2:])
	d.signer.Write(content)
	return d.signer.Sum(nil)[:signatureBytes], trailer
}

// Wrap protects a message to the server.
func (l *Layer) Wrap(content []byte) ([]byte, error) {
	signature, trailer := l.out.sign(content)
	var padding []byte
	if block := l.out.block; block > 1 {
		size := block - (len(content)+signatureBytes)%block
		padding = bytes.Repeat([]byte{byte(size)}, size)
	}
	wrapped := slices.Concat(content, padding, signature, trailer)
	l.out.crypt(wrapped[:len(wrapped)-trailerBytes])
	return wrapped, nil
}

// Unwrap checks the server's next message, which it overwrites, and returns its content.
func (l *Layer) Unwrap(wrapped []byte) ([]byte, error) {
	sealed := len(wrapped) - trailerBytes
	if sealed < signatureBytes || sealed%l.in.block != 0 {
		return nil, errForged
	}
	l.in.crypt(wrapped[:sealed])
	content := wrapped[:sealed-signatureBytes]
	if l.in.block > 1 {
		content = content[:max(0, len(content)-int(content[len(content)-1]))]
	}
	signature, trailer := l.in.sign(content)
	if !hmac.Equal(wrapped[sealed-signatureBytes:], append(signature, trailer...)) {
		return nil, errForged
	}
	return content, nil
}
