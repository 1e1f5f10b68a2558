package hdfsfile

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/kms"
	"github.com/treadle-ml/treadle/internal/hadoop/hdfs/namenode"
)

// keystream returns the cipher stream of an encrypted file from an offset on, or nil for a plain file.
func (c *Cluster) keystream(ctx context.Context, status namenode.Status, offset int64) (cipher.Stream, error) {
	key, err := c.fileKey(ctx, status)
	if err != nil || status.Encryption() == nil {
		return nil, err
	}
	return keystreamAt(key, status.Encryption().IV, offset)
}

// fileKey has the KMS decrypt the key of an encrypted file. It returns nil for a plain file.
func (c *Cluster) fileKey(ctx context.Context, status namenode.Status) ([]byte, error) {
	sealed := status.Encryption()
	if sealed == nil {
		return nil, nil
	}
	if !sealed.IsAESCTR || len(sealed.IV) != aes.BlockSize {
		return nil, PermanentError{
			errors.New("it is in an encryption zone whose cipher is not AES/CTR; use a folder outside the zone"),
		}
	}
	defaults, err := c.NameNode.Defaults(ctx)
	if err != nil {
		return nil, err
	}
	provider := cmp.Or(defaults.KeyProvider, c.Hadoop.Get("hadoop.security.key.provider.path"))
	key, err := c.Keys.Decrypt(ctx, provider, kms.EncryptedKey{
		Name: sealed.ZoneKey, Version: sealed.ZoneKeyVersion, IV: sealed.IV, Material: sealed.EncryptedKey,
	})
	if err != nil {
		err = fmt.Errorf("it is in an encryption zone, with the key %s: %w", sealed.ZoneKey, err)
		if errors.Is(err, kms.ErrUnreachable) {
			return nil, err
		}
		return nil, PermanentError{err}
	}
	return key, nil
}

// keystreamAt starts AES-CTR at an offset. The counter is the IV plus the number of the cipher's block, as one
// 128-bit number.
func keystreamAt(key, iv []byte, offset int64) (cipher.Stream, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, PermanentError{fmt.Errorf("its encryption key cannot be used: %w", err)}
	}
	low, carry := bits.Add64(binary.BigEndian.Uint64(iv[8:]), uint64(offset/aes.BlockSize), 0)
	counter := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, binary.BigEndian.Uint64(iv)+carry), low)
	stream := cipher.NewCTR(block, counter)
	skipped := make([]byte, offset%aes.BlockSize)
	stream.XORKeyStream(skipped, skipped)
	return stream, nil
}

type decrypter struct {
	io.ReadCloser
	keystream cipher.Stream
}

func (d decrypter) Read(into []byte) (int, error) {
	n, err := d.ReadCloser.Read(into)
	d.keystream.XORKeyStream(into[:n], into[:n])
	return n, err
}
