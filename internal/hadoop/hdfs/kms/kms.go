// Package kms asks Hadoop's key management server to decrypt the keys of files in encryption zones.
// Start reading at [Client.Decrypt].
package kms

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	requestTimeout = 30 * time.Second
	// attempts is how often each server is tried.
	attempts   = 5
	firstPause = 400 * time.Millisecond
)

// errLogin means that the server requires authentication.
var errLogin = errors.New(
	"the KMS requires Kerberos or a KMS token, and Treadle has neither to give it; use a folder outside the zone")

// ErrUnreachable means that no server has answered, though one may later.
var ErrUnreachable = errors.New("no KMS answers")

// Client is safe for concurrent use.
type Client struct {
	user string
	http *http.Client
}

// NewClient returns a client that asks as a user.
func NewClient(user string) *Client {
	// As in Hadoop, no proxy variable applies.
	return &Client{
		user, &http.Client{Timeout: requestTimeout, Transport: &http.Transport{IdleConnTimeout: requestTimeout}},
	}
}

// Close drops the connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// An EncryptedKey is a file's key, encrypted with one version of its zone's key.
type EncryptedKey struct {
	Name, Version string
	IV, Material  []byte
}

var providerPattern = regexp.MustCompile(`^kms://(https?)@([^:/]+)(:\d+)?(/.*)?$`)

// serversOf takes a provider such as kms://https@one;two:9600/kms.
func serversOf(provider string) (servers []string, _ error) {
	match := providerPattern.FindStringSubmatch(provider)
	if match == nil {
		return nil, fmt.Errorf("its key provider %q is not a KMS, the only kind that Treadle can ask; "+
			"use a folder outside the zone", provider)
	}
	for host := range strings.SplitSeq(match[2], ";") {
		servers = append(servers, match[1]+"://"+host+match[3]+strings.TrimSuffix(match[4], "/"))
	}
	return servers, nil
}

// Decrypt returns a file's key, from the first of the provider's servers that answers.
func (c *Client) Decrypt(ctx context.Context, provider string, key EncryptedKey) ([]byte, error) {
	servers, err := serversOf(provider)
	if err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		for _, server := range servers {
			var material []byte
			var isTransient bool
			material, isTransient, err = c.decryptAt(ctx, server, key)
			if !isTransient {
				return material, err
			}
		}
		if attempt == attempts-1 {
			return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		select {
		case <-time.After(firstPause << attempt):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *Client) decryptAt(ctx context.Context, server string, key EncryptedKey) (_ []byte, isTransient bool, _ error) {
	body, err := json.Marshal(map[string]any{"name": key.Name, "iv": key.IV, "material": key.Material})
	if err != nil {
		return nil, false, err
	}
	query := url.Values{"eek_op": {"decrypt"}, "user.name": {c.user}}
	address := server + "/v1/keyversion/" + url.PathEscape(key.Version) + "/_eek?" + query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, false, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, true, err
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	return readAnswer(response)
}

func readAnswer(response *http.Response) (_ []byte, isTransient bool, _ error) {
	var answer struct {
		Material        string
		RemoteException struct{ Message string }
	}
	err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer)
	message := cmp.Or(answer.RemoteException.Message, response.Status)
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized:
		return nil, false, errLogin
	case status == http.StatusForbidden:
		return nil, false, fmt.Errorf("the KMS says %q: %w", message, fs.ErrPermission)
	case status != http.StatusOK:
		return nil, status > http.StatusInternalServerError, fmt.Errorf("the KMS says %q", message)
	case err != nil:
		return nil, true, fmt.Errorf("the KMS's answer is not JSON: %w", err)
	}
	urlSafe := strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(answer.Material)
	material, err := base64.RawURLEncoding.DecodeString(urlSafe)
	return material, false, err
}
