package control

// Tokens is a runner's wait for other tokens than those of the edition that it names.
const Tokens Endpoint[string, TokenFile] = "/v1/tokens"

// TokenFile is the tokens that tasks may have, in Hadoop's format.
type TokenFile struct {
	Edition string `json:"edition"`
	Content []byte `json:"content"`
}
