package feed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/treadle-ml/treadle/internal/data/batch"
	"github.com/treadle-ml/treadle/internal/data/codec"
	"github.com/treadle-ml/treadle/internal/data/transform"
	"github.com/treadle-ml/treadle/internal/data/transform/vocabulary"
)

// uploadTimeout bounds the wait for a vocabulary's tokens, during which no other can be added.
const uploadTimeout = 5 * time.Minute

// A vocabularySource says where a vocabulary's tokens are: in a file, or packed.
type vocabularySource struct {
	vocabulary.Request
	Path string `json:"path"`
	// A request of its own is followed by so many bytes of tokens. A spec has them in Tokens.
	Bytes  int64  `json:"bytes"`
	Tokens []byte `json:"tokens"`
	// Digest, if it is set, is what the vocabulary had when it was first added.
	Digest string `json:"digest"`
}

// serveVocabulary adds a vocabulary, which specs then name by its digest.
func (s *Service) serveVocabulary(ctx context.Context, conn *net.UnixConn, payload []byte) {
	var source vocabularySource
	if err := json.Unmarshal(payload, &source); err != nil {
		sendAnswer(conn, nil, err)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if source.Path == "" {
		_ = conn.SetReadDeadline(time.Now().Add(uploadTimeout)) // it fails only if the reads will
	} else {
		go cancelOnHangUp(conn, cancel)
	}
	summary, err := s.addVocabulary(ctx, source, io.LimitReader(conn, source.Bytes))
	sendAnswer(conn, summary, err)
}

// serveTokens sends those of the vocabulary that has a digest.
func (s *Service) serveTokens(conn *net.UnixConn, digest []byte) {
	packed, err := s.vocabularies.Open(string(digest))
	if err == nil {
		_, err = io.Copy(answerFrames{conn}, packed)
	}
	sendAnswer(conn, nil, err)
}

func (s *Service) addVocabulary(
	ctx context.Context, source vocabularySource, packed io.Reader,
) (summary vocabulary.Summary, err error) {
	name := "the vocabulary"
	if source.Path == "" {
		summary, err = s.vocabularies.Add(source.Request, vocabulary.Packed(packed))
	} else {
		name += " " + source.Path
		summary, err = s.addVocabularyFile(ctx, source)
	}
	if err == nil && source.Digest != "" && summary.Digest != source.Digest {
		err = errors.New("it has changed since the script first read it")
	}
	if err != nil {
		return summary, fmt.Errorf("%s: %w", name, err)
	}
	return summary, nil
}

func (s *Service) addVocabularyFile(ctx context.Context, source vocabularySource) (vocabulary.Summary, error) {
	file, err := s.store.Open(ctx, source.Path)
	if err != nil {
		return vocabulary.Summary{}, err
	}
	defer file.Close() //nolint:errcheck // it is only read
	plain, _, err := codec.Decompress(file, source.Path)
	if err != nil {
		return vocabulary.Summary{}, err
	}
	defer plain.Close() //nolint:errcheck // it is only read
	return s.vocabularies.Add(source.Request, vocabulary.Lines(plain, source.HasIntegers))
}

// useVocabulary returns a table that stays in memory until ctx ends. It adds a vocabulary that the request carries.
func (s *Service) useVocabulary(ctx context.Context, request *spec, digest string) (*vocabulary.Table, error) {
	table, done, err := s.vocabularies.Use(digest)
	at := slices.IndexFunc(request.Vocabularies, func(each vocabularySource) bool { return each.Digest == digest })
	if errors.Is(err, vocabulary.ErrUnknown) && at >= 0 {
		source := request.Vocabularies[at]
		if _, err := s.addVocabulary(ctx, source, bytes.NewReader(source.Tokens)); err != nil {
			return nil, err
		}
		table, done, err = s.vocabularies.Use(digest)
	}
	if err == nil {
		context.AfterFunc(ctx, done)
	}
	return table, err
}

// bindTransforms makes a request's transforms take effect, until ctx ends.
func (s *Service) bindTransforms(ctx context.Context, request *spec) (err error) {
	tables := func(digest string) (*vocabulary.Table, error) { return s.useVocabulary(ctx, request, digest) }
	for i := range request.Features {
		if feature := &request.Features[i]; len(feature.Transform) > 0 {
			feature.Transformer, err = transform.New(feature, tables)
			if err != nil {
				return err
			}
		}
	}
	request.Vocabularies = nil
	request.layout, err = batch.NewLayout(request.Features, request.BatchSize, request.Weighted)
	return err
}

// splitTransforms returns the features as they are read, and the transforms of those that have any by their names.
func splitTransforms(features []batch.Feature) (read []batch.Feature, transforms map[string][]batch.Transform) {
	read, transforms = slices.Clone(features), map[string][]batch.Transform{}
	for i := range read {
		if len(read[i].Transform) > 0 {
			transforms[read[i].Name], read[i].Transform = read[i].Transform, nil
		}
	}
	return read, transforms
}
