package link

// Progress counts the bytes that go one way.
type Progress struct {
	// Earlier counts those of the tensors that have arrived. Done and Left add up to those on their way.
	Earlier, Done, Left int64
}

// AddProgress adds how far the bulk lane has come. The other side tells of its progress with each heartbeat.
func (l *Link) AddProgress(out, in *Progress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.bulk
	queued := int64(b.queuedBytes + b.keptBytes)
	done := min(int64(b.theirBytes), queued)
	out.Earlier += l.BytesSent.Load() - queued
	out.Done += done
	out.Left += queued - done
	in.Earlier += l.BytesReceived.Load()
	if b.receivedBytes > 0 { // the reader leaves the size alone until this is 0 again
		in.Done += int64(b.receivedBytes)
		in.Left += max(int64(b.incoming.size)-int64(b.receivedBytes), 0)
	}
}
