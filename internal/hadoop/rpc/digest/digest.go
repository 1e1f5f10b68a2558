// Package digest is the client's side of SASL DIGEST-MD5 (RFC 2831), with which Hadoop proves
// possession of a token, and then signs or encrypts what follows. Start reading at [Login.Answer].
//
//	server's challenge ─► Login.Answer ─► response ─► server's proof ─► Answer.Verify ─► Layer wraps each message
package digest

import (
	"cmp"
	"crypto/md5"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A connection authenticates once, so the nonce is never reused.
const nonceCount = "00000001"

// Protection is what becomes of the messages after a login. A greater one includes the lesser.
type Protection int

// The protections, as Hadoop's configuration calls them.
const (
	Authentication Protection = iota
	Integrity
	Privacy
)

var qops = []string{"auth", "auth-int", "auth-conf"}

func (p Protection) String() string { return []string{"authentication", "integrity", "privacy"}[p] }

// Login is one attempt to authenticate.
type Login struct {
	Username, Password string
	URI                string // service/host
	ClientNonce        string // unpredictable, and new for each Login
	// Choose picks one of the protections that the server offers, which are in rising order.
	Choose func(offered []Protection) (Protection, error)
}

// Answer is a client's reply to a challenge.
type Answer struct {
	Response   []byte
	Protection Protection
	// Layer protects what follows, once Verify has passed. It is nil for Authentication.
	Layer *Layer

	serverProof string
}

// Answer replies to the server's challenge.
func (l Login) Answer(challenge []byte) (Answer, error) {
	offer, err := parseDirectives(string(challenge))
	if err != nil {
		return Answer{}, err
	}
	realm, nonce := offer["realm"], offer["nonce"]
	if nonce == "" || offer["algorithm"] != "md5-sess" {
		return Answer{}, errors.New("the DIGEST-MD5 challenge lacks a nonce or algorithm=md5-sess")
	}
	var offered []Protection
	for protection, qop := range qops {
		if slices.Contains(items(cmp.Or(offer["qop"], "auth")), qop) {
			offered = append(offered, Protection(protection))
		}
	}
	protection, err := l.Choose(offered)
	if err != nil {
		return Answer{}, err
	}

	secret := md5.Sum([]byte(l.Username + ":" + realm + ":" + l.Password))
	session := md5.Sum([]byte(string(secret[:]) + ":" + nonce + ":" + l.ClientNonce))
	answer := Answer{Protection: protection}
	qop, target := qops[protection], l.URI
	if protection != Authentication {
		target += ":" + strings.Repeat("0", 32)
	}
	proof := func(method string) string {
		return hexHash(hex.EncodeToString(session[:]), nonce, nonceCount, l.ClientNonce, qop, hexHash(method, target))
	}
	response := fmt.Sprintf("username=%s,realm=%s,nonce=%s,nc=%s,cnonce=%s,digest-uri=%s,response=%s,qop=%s",
		quote(l.Username), quote(realm), quote(nonce), nonceCount, quote(l.ClientNonce), quote(l.URI),
		proof("AUTHENTICATE"), qop)
	if offer["charset"] == "utf-8" {
		response = "charset=utf-8," + response
	}
	var cipher string
	if protection == Privacy {
		cipher, err = chooseCipher(items(offer["cipher"]))
		if err != nil {
			return Answer{}, err
		}
		response += ",cipher=" + quote(cipher)
	}
	if protection != Authentication {
		answer.Layer = newLayer(session[:], cipher)
	}
	answer.Response, answer.serverProof = []byte(response), proof("")
	return answer, nil
}

func items(list string) []string { return strings.Split(strings.ReplaceAll(list, " ", ""), ",") }

// Verify checks the server's last message, which proves that it too knows the password.
func (a Answer) Verify(final []byte) error {
	directives, err := parseDirectives(string(final))
	if err != nil {
		return err
	}
	if subtle.ConstantTimeCompare([]byte(directives["rspauth"]), []byte(a.serverProof)) != 1 {
		return errors.New("the server did not prove that it knows the token's password")
	}
	return nil
}

func hexHash(parts ...string) string {
	sum := md5.Sum([]byte(strings.Join(parts, ":")))
	return hex.EncodeToString(sum[:])
}
