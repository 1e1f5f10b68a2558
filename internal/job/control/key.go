package control

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"math/big"
)

// Key is a job's one secret.
type Key [32]byte

// NewKey returns a random key.
func NewKey() (key Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

// String keeps the key out of logs.
func (Key) String() string { return "(a job's key)" }

// Derive returns a secret for one purpose, from which the key cannot be found.
func (k Key) Derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// PagePath is where the job's web page is on its master's port.
func (k Key) PagePath() string { return "/" + hex.EncodeToString(k.Derive("page")[:16]) + "/" }

// BoardPath is where TensorBoard is on its sidecar's port. Whoever may see the page is told it.
func (k Key) BoardPath() string { return "/" + hex.EncodeToString(k.Derive("tensorboard")[:16]) + "/" }

// BoardURL returns the URL of the TensorBoard at a sidecar's address, or "" for an empty address. The URL holds a
// secret, so it must not be logged or stored.
func (k Key) BoardURL(address string) string {
	if address == "" {
		return ""
	}
	return "http://" + address + k.BoardPath()
}

var errWrongKey = errors.New("the peer does not hold this job's key")

// tlsConfig serves both ends. They derive the same key pair, and each accepts that one alone, so
// there is no authority, no host name and no expiry to get wrong.
func (k Key) tlsConfig() (*tls.Config, error) {
	private := ed25519.NewKeyFromSeed(k.Derive("control"))
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		SessionTicketsDisabled: true,
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // VerifyConnection does the verifying
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongKey
			}
			return nil
		},
	}, nil
}
