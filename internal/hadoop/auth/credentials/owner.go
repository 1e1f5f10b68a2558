package credentials

import (
	"fmt"
	"time"
)

// Owner returns the user for whom the HDFS or else the ResourceManager delegation token was issued,
// and the user who asked for it if that was a proxy. Both are empty if there is no such token.
func (c Credentials) Owner() (owner, realUser string, err error) {
	token, found := c.OfKind(KindHDFS)
	readOwner := writableOwner
	if !found {
		token, found = c.OfKind(KindRM)
		readOwner = protobufOwner
	}
	if !found {
		return "", "", nil
	}
	owner, realUser, intact := readOwner(token.Identifier)
	if !intact || owner == "" {
		return "", "", fmt.Errorf("the %s names no owner; fetch the tokens again", token)
	}
	if realUser == owner {
		realUser = ""
	}
	return owner, realUser, nil
}

// writableOwner reads an identifier that begins with version 0, owner, renewer and real user.
func writableOwner(identifier []byte) (owner, realUser string, intact bool) {
	if len(identifier) == 0 || identifier[0] != 0 {
		return "", "", false
	}
	in := writableReader{rest: identifier[1:]}
	owner, _, realUser = string(in.field()), in.field(), string(in.field())
	return owner, realUser, !in.failed
}

// protobufOwner reads an identifier of the form {1: owner, 2: renewer, 3: real user, …}.
func protobufOwner(identifier []byte) (owner, realUser string, intact bool) {
	fields, intact := parseMessage(identifier)
	return string(fields.last(1)), string(fields.last(3)), intact
}

// hdfsIdentity is what an HDFS token's identifier says about its renewal and its life.
type hdfsIdentity struct {
	renewer     string
	issued, end time.Time
}

// hdfsIdentity returns the zero value for any other kind of token.
func (t Token) hdfsIdentity() hdfsIdentity {
	if t.Kind != KindHDFS || len(t.Identifier) == 0 {
		return hdfsIdentity{}
	}
	in := writableReader{rest: t.Identifier[1:]}
	_, renewer, _ := in.field(), string(in.field()), in.field()
	from, to := in.number(), in.number()
	if !in.failed {
		return hdfsIdentity{renewer, time.UnixMilli(from), time.UnixMilli(to)}
	}
	return hdfsIdentity{}
}

// Life returns when an HDFS token was issued, and when it ends however often it is renewed. Both are
// zero for any other token.
func (t Token) Life() (issued, end time.Time) {
	identity := t.hdfsIdentity()
	return identity.issued, identity.end
}

// Renewer is who may renew an HDFS token. It is empty if nobody may.
func (t Token) Renewer() string { return t.hdfsIdentity().renewer }
