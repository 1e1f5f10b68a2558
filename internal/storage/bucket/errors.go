package bucket

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/treadle-ml/treadle/internal/storage"
)

// A StatusError is a server's answer that is not a success.
type StatusError struct {
	Status    int
	Text      string
	kind      error // an error of io/fs, or nil
	Transient bool
}

func (r *StatusError) Error() string { return r.Text }

func (r *StatusError) Unwrap() error { return r.kind }

func NewStatusError(server string, status int, detail string) *StatusError {
	text := fmt.Sprintf("%s answered %d %s", server, status, http.StatusText(status))
	detail = strings.Join(strings.Fields(detail), " ")
	if detail != "" && detail != http.StatusText(status) {
		text += fmt.Sprintf(" (%.300s)", detail)
	}
	return &StatusError{
		Status: status, Text: text,
		Transient: status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
			status >= 500 && status != http.StatusNotImplemented,
	}
}

func (r *StatusError) AsMissing() *StatusError {
	r.kind, r.Text = fs.ErrNotExist, fs.ErrNotExist.Error()
	return r
}

// AsNoBucket does not match fs.ErrNotExist, which callers take for something that is safe to ignore.
func (r *StatusError) AsNoBucket(name, server string) *StatusError {
	r.Text = fmt.Sprintf("%s has no bucket %q; check the name, or create the bucket", server, name)
	return r
}

func (r *StatusError) AsDenied(advice string) *StatusError {
	r.kind, r.Text = fs.ErrPermission, fmt.Sprintf("permission denied: %s; %s", r.Text, advice)
	return r
}

func HasStatus(err error, status int) bool {
	refused, ok := errors.AsType[*StatusError](err)
	return ok && refused.Status == status
}

func IsTransient(err error) bool {
	if refused, ok := errors.AsType[*StatusError](err); ok {
		return refused.Transient
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, storage.ErrIsFolder) && !errors.Is(err, http.ErrSchemeMismatch)
}
