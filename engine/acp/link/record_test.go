package link_test

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"github.com/gatehouse/gatehouse/engine/acp/link"
	"github.com/gatehouse/gatehouse/engine/event"
)

// A message that is accepted can be written again, and then reads as the same records.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		"\n{}\n",
		`{"key":1,"repeat":true,"cursor":{"seq":3,"turn":2,"offset":9}}` + "\n{\"id\":1}\n" + `{"resumed":true}` + "\n\n",
		`{"hello":{"editor":"e","attempt":2,"initialize":{"a":"\ud83d"},"open":[{"conversation":"c","directories":["/d"]}]}}` + "\n\n",
		`{"ask":{"id":"a\nb"},"ended":{"turn":1},"gone":"left"}` + "\n\r\n",
		"@3 2 9 c\n\n", "@3 2\n\n", `{"conversation":"a\nb","cursor":{}}` + "\n\n",
		"{}\n", "null\n\n", `{"key":-1}` + "\n\n",
	} {
		f.Add([]byte(seed))
	}
	encode := func(records []link.Record) (message []byte) {
		for _, record := range records {
			message = record.Append(message)
		}
		return message
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		records, err := link.Parse(nil, message)
		if err != nil {
			return
		}
		written := encode(records)
		again, err := link.Parse(nil, written)
		if err != nil || !bytes.Equal(encode(again), written) {
			t.Fatalf("%q came back as %q, %v", written, encode(again), err)
		}
		if len(written) > 0 {
			if _, err := link.Parse(nil, written[:len(written)-1]); err == nil {
				t.Fatalf("%q is accepted without its last byte", written)
			}
		}
	})
}

func TestCursorsCrossUnchanged(t *testing.T) {
	for _, sent := range []link.Envelope{
		{Conversation: "c", Cursor: &event.Cursor{}},
		{Conversation: "c", Cursor: &event.Cursor{Seq: math.MaxUint64, Turn: 7, Offset: 1 << 24}},
		{Conversation: "c", Cursor: &event.Cursor{Seq: 3}, Replay: 5},
		{Conversation: "a b\nc", Cursor: &event.Cursor{Seq: 3}},
		{Cursor: &event.Cursor{Seq: 3}},
	} {
		records, err := link.Parse(nil, (&link.Record{Envelope: sent}).Append(nil))
		if err != nil || len(records) != 1 || !reflect.DeepEqual(records[0].Envelope, sent) {
			t.Errorf("%+v came back as %+v, %v", sent, records, err)
		}
	}
	for _, line := range []string{"@", "@1 2", "@1 2 x c", "@-1 2 3 c"} {
		if _, err := link.Parse(nil, []byte(line+"\n\n")); err == nil {
			t.Errorf("%q is accepted", line)
		}
	}
}
