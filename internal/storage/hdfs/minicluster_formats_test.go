//go:build jars

package hdfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/treadle-ml/treadle/internal/storage"
	"github.com/treadle-ml/treadle/internal/storage/storagetest"
)

type code struct {
	codec              string
	data, parity, cell int
}

func (mini *miniCluster) codedFolder(t *testing.T, parent string, c code) string {
	folder := fmt.Sprintf("%s/%s-%d-%d-%d", parent, c.codec, c.data, c.parity, c.cell)
	mini.command(t, "code", folder, c.codec, c.data, c.parity, c.cell)
	return folder
}

func (mini *miniCluster) checkErasureCoding(t *testing.T) {
	const small, usual = 4 << 10, 1 << 20
	store := mini.storeWithout(t)
	t.Run("each of Hadoop's policies is read", func(t *testing.T) {
		for _, c := range []code{
			{"rs", 6, 3, usual}, {"rs", 3, 2, usual}, {"rs", 10, 4, usual}, {"xor", 2, 1, usual},
			{"rs-legacy", 6, 3, usual},
		} {
			name, content := mini.codedFolder(t, "", c)+"/file", storagetest.RandomBytes(1, (c.data+1)*c.cell+77)
			mini.put(t, name, content, 2*c.cell)
			checkReads(t, store, name, content, c.cell-1)
			if degraded := mini.storeWithout(t, mini.holders(t, name)[:c.parity]...); c.codec == "rs-legacy" {
				checkReadsOrRefuses(t, degraded, name, content, "erasure-coded with rs-legacy")
			} else {
				checkReads(t, degraded, name, content)
			}
		}
	})

	t.Run("sizes and offsets at every edge", func(t *testing.T) {
		folder, stripe := mini.codedFolder(t, "", code{"rs", 3, 2, small}), 3*small
		edges := []int{
			0, 1, small - 1, small, small + 1, stripe - 1, stripe, stripe + 1, 2 * stripe, 2*stripe + 1,
			5*stripe + small + 9,
		}
		for _, size := range edges {
			name, content := fmt.Sprint(folder, "/", size), storagetest.RandomBytes(2, size)
			mini.put(t, name, content, 2*small)
			checkReads(t, store, name, content, edges...)
			if size > 0 {
				checkReads(t, mini.storeWithout(t, mini.holders(t, name)[:2]...), name, content, edges...)
			}
		}
	})

	t.Run("any blocks may be lost, up to the parity", func(t *testing.T) {
		for _, c := range []code{{"rs", 6, 3, small}, {"xor", 2, 1, small}} {
			name, content := mini.codedFolder(t, "", c)+"/file", storagetest.RandomBytes(3, (2*c.data+1)*c.cell+5)
			mini.put(t, name, content, usual)
			holders := mini.holders(t, name)
			if len(holders) != c.data+c.parity {
				t.Fatalf("%s is on %v", name, holders)
			}
			for set := range uint(1) << len(holders) {
				if bits.OnesCount(set) > c.parity {
					continue
				}
				var lost []string
				for i, holder := range holders {
					if set>>i&1 == 1 {
						lost = append(lost, holder)
					}
				}
				checkReads(t, mini.storeWithout(t, lost...), name, content)
			}
			if c.codec == "rs" {
				checkRefuses(t, mini.storeWithout(t, holders[:4]...), name, content,
					"erasure-coded, and more than 3 blocks")
			}
		}
	})

	folder := mini.codedFolder(t, "/others", code{"rs", 3, 2, usual})
	t.Run("a corrupt block is rebuilt", func(t *testing.T) {
		name, content := folder+"/corrupt", storagetest.RandomBytes(4, 4*usual)
		mini.put(t, name, content, 4*usual)
		mini.corrupt(t, content[usual:usual+64], 1)
		checkReads(t, store, name, content)
	})

	t.Run("a garbled cell is rebuilt", func(t *testing.T) {
		name, content := folder+"/garbled", storagetest.RandomBytes(17, usual+1)
		mini.put(t, name, content, usual)
		mini.checkGarbledRead(t, name, content)
	})

	t.Run("an open file is refused", func(t *testing.T) {
		name, content := folder+"/open", storagetest.RandomBytes(5, 4*usual)
		mini.command(t, "leave-open", localFile(t, content), name, 4*usual)
		checkRefuses(t, store, name, content, "erasure-coded and still being written")
	})

	t.Run("Hadoop reads what is written there", func(t *testing.T) {
		name, content := folder+"/written", storagetest.RandomBytes(6, 4*usual+1)
		storagetest.Must(t, store.WriteFile(t.Context(), "hdfs://"+name, content[:usual+7]))
		storagetest.Must(t, store.Append(t.Context(), "hdfs://"+name, writing(content[usual+7:])))
		mini.checkHadoopReads(t, name, content)
	})

	t.Run("a coded file is not added to", func(t *testing.T) {
		name, content := folder+"/fixed", storagetest.RandomBytes(7, 100)
		mini.put(t, name, content, usual)
		storagetest.WantError(t, store.Append(t.Context(), "hdfs://"+name, writing(content)), "erasure-coded")
		mini.checkHadoopReads(t, name, content)
	})
}

// checkReadsOrRefuses is for a loss that may or may not have struck a data block.
func checkReadsOrRefuses(t *testing.T, store *storage.Store, name string, content []byte, cause string) {
	t.Helper()
	if got, err := readFrom(t.Context(), store, name, 0); err != nil && bytes.HasPrefix(content, got) {
		storagetest.WantError(t, err, cause)
	} else if !bytes.Equal(got, content) {
		t.Errorf("%s: got wrong bytes", name)
	}
}

func (mini *miniCluster) checkEncryption(t *testing.T) {
	const block = 1 << 20
	ctx, store, content := t.Context(), loopbackStore(t, mini.access("dfs.blocksize=1m")),
		storagetest.RandomBytes(8, 3*block+21)
	offsets := []int{1, 15, 16, 17, block - 1, block, len(content) - 1, len(content)}
	for _, keyBits := range []int{128, 256} {
		t.Run(fmt.Sprint("a key of ", keyBits, " bits"), func(t *testing.T) {
			key := fmt.Sprint("key", keyBits)
			zone := "/" + key
			mini.command(t, "zone", zone, key, keyBits)
			mini.put(t, zone+"/theirs", content, block)
			mini.command(t, "roll", key)
			checkReads(t, store, zone+"/theirs", content, offsets...)

			size := 0
			for _, grown := range []int{0, 5, 16, 1000, block + 3, len(content)} {
				storagetest.Must(t, store.Append(ctx, "hdfs://"+zone+"/ours", writing(content[size:grown])))
				size = grown
			}
			mini.checkHadoopReads(t, zone+"/ours", content)
			storagetest.Must(t, store.Append(ctx, "hdfs://"+zone+"/theirs", writing(content[:99])))
			mini.checkHadoopReads(t, zone+"/theirs", append(bytes.Clone(content), content[:99]...))
		})
	}

	t.Run("with erasure coding too", func(t *testing.T) {
		folder := mini.codedFolder(t, "/key128", code{"rs", 3, 2, block})
		mini.put(t, folder+"/theirs", content, block)
		checkReads(t, mini.storeWithout(t, mini.holders(t, folder+"/theirs")[:2]...), folder+"/theirs", content,
			offsets...)
		storagetest.Must(t, store.WriteFile(ctx, "hdfs://"+folder+"/ours", content))
		mini.checkHadoopReads(t, folder+"/ours", content)
	})

	t.Run("a DataNode dies under a write", func(t *testing.T) {
		mini.checkWriteSurvivesDataNode(t, "/key128", 64<<20, 5<<20+3)
	})

	t.Run("cipher text is not given out, nor moved out", func(t *testing.T) {
		checkRefuses(t, store, "/.reserved/raw/key128/ours", nil, "cipher text")
		storagetest.WantError(t, store.Rename(ctx, "hdfs:///key128/ours", "hdfs:///outside"), "encryption zone")
	})

	checkRefused := func(t *testing.T, name, cause string) {
		t.Helper()
		store := mini.storeWithout(t)
		checkRefuses(t, store, name, nil, cause)
		storagetest.WantError(t, store.Append(ctx, "hdfs://"+name, writing(content)), cause)
		storagetest.WantError(t, store.WriteFile(ctx, "hdfs://"+name, content[:9]), cause)
		entries, err := store.List(ctx, storage.Join("hdfs://"+name, ".."))
		storagetest.Must(t, err)
		for _, entry := range entries {
			if entry.IsDraft() || entry.Path == "hdfs://"+name && entry.Size != int64(len(content)) {
				t.Errorf("the refused writes have left %v", entry)
			}
		}
	}
	t.Run("a key that the user may not have", func(t *testing.T) {
		mini.command(t, "zone", "/withheld", "withheld", 128)
		mini.put(t, "/withheld/file", content, block)
		checkRefused(t, "/withheld/file", "encryption zone, with the key withheld")
		if _, err := store.Open(ctx, "hdfs:///withheld/file"); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("got %v", err)
		}
		mini.checkHadoopReads(t, "/withheld/file", content)
	})

	// A File keeps its key, so this one goes on after the KMS has ended.
	kept := store.File("hdfs:///key128/ours", storage.Pin{})
	storagetest.CheckRange(t, kept, content, block-1, 100)

	t.Run("a KMS that wants Kerberos", func(t *testing.T) {
		keys := keytab.New()
		storagetest.Must(t, keys.AddEntry("HTTP/localhost", "SANDBOX.TEST", "password", time.Now(), 1,
			etypeID.AES128_CTS_HMAC_SHA1_96))
		stored, err := keys.Marshal()
		storagetest.Must(t, err)
		mini.command(t, "secure-kms", localFile(t, stored))
		checkRefused(t, "/key128/ours", "the KMS requires Kerberos")
	})

	t.Run("a KMS that is down", func(t *testing.T) {
		mini.command(t, "stop-kms")
		system, inner, err := store.LocateTarget(ctx, "hdfs:///key128/ours")
		storagetest.Must(t, err)
		storagetest.CheckRange(t, kept, content, 17, block)
		_, err = system.Open(ctx, inner, 0, 0, storage.Pin{})
		storagetest.WantError(t, err, "no KMS answers")
		if !system.IsTransient(err) {
			t.Errorf("a read would not try again after: %v", err)
		}
	})
}
