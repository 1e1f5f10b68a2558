package control

// Tokens waits until the job's tokens have another version than the one in the request.
const Tokens Endpoint[string, TokenFile] = "/v1/tokens"

// TokenFile is the tokens that tasks may have, in Hadoop's format.
type TokenFile struct {
	Version string `json:"version"`
	Content []byte `json:"content"`
}
