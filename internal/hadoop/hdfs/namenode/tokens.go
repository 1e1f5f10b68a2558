package namenode

import (
	"context"
	"errors"
	"time"

	"github.com/treadle-ml/treadle/internal/hadoop/auth/credentials"
	"github.com/treadle-ml/treadle/internal/hadoop/rpc/wire"
)

// ErrNoTokens means that a NameNode runs without security.
var ErrNoTokens = errors.New("the NameNode issues no delegation tokens")

// Delegate returns a new token, which renewer may renew. Only a Kerberos login can get one.
func (c *Client) Delegate(ctx context.Context, renewer, service string) (credentials.Token, error) {
	var response wire.Delegation
	if err := c.rpc.Call(ctx, "getDelegationToken", &wire.DelegateRequest{Renewer: &renewer}, &response); err != nil {
		return credentials.Token{}, err
	}
	token := response.GetToken()
	if token == nil {
		return credentials.Token{}, ErrNoTokens
	}
	return credentials.Token{
		Identifier: token.GetIdentifier(), Password: token.GetPassword(), Kind: token.GetKind(), Service: service,
	}, nil
}

// Renew returns when the token must next be renewed by.
func (c *Client) Renew(ctx context.Context, token credentials.Token) (time.Time, error) {
	var response wire.RenewalResponse
	request := &wire.Delegation{
		Token: &wire.HdfsToken{
			Identifier: token.Identifier, Password: token.Password, Kind: &token.Kind, Service: &token.Service,
		},
	}
	err := c.rpc.Call(ctx, "renewDelegationToken", request, &response)
	return time.UnixMilli(int64(response.GetExpiresMs())), err
}

// TransferKey returns the key with which DataNodes are reached under dfs.encrypt.data.transfer, or nil
// if the cluster does not set that.
func (c *Client) TransferKey(ctx context.Context) (*wire.TransferKeyResponse_Key, error) {
	// A router refuses to be asked for a key that there is not.
	if defaults, err := c.Defaults(ctx); err != nil || !defaults.EncryptsTransfer {
		return nil, err
	}
	var response wire.TransferKeyResponse
	err := c.rpc.Call(ctx, "getDataEncryptionKey", &wire.TransferKeyRequest{}, &response)
	return response.GetKey(), err
}
