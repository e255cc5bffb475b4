package acp_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/gatehouse/gatehouse/engine/acp"
)

// Whatever arrives can be answered on one line, and what is accepted survives being sent on.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}`,
		"{\"jsonrpc\":\"2.0\",\n\"method\":\"a\",\"params\":[\n\"\\ud83d\xff\"]}",
		`{"jsonrpc":"2.0","id":"a","id":1e999,"result":null}`,
		`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"m","data":{}}}`,
		`{"id":[1],"method":7}`, `{"method":7,"id":"a"}`, `{"method":"a"}`, `[{}]`, `null`, `{"id":1`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, frame []byte) {
		message, failure := acp.Parse(frame)
		if valid := jsontext.Value(frame).IsValid(acp.Lenient); valid == (failure != nil && failure.Code == acp.CodeParse) {
			t.Fatalf("valid JSON: %t; failure: %v", valid, failure)
		}
		var sent []byte
		switch {
		case failure != nil:
			sent, message.Method = acp.Failure(message.ID, failure), ""
		case !message.IsResponse():
			sent = acp.Request(message.ID, message.Method, message.Params)
		case message.Error != nil:
			sent = acp.Failure(message.ID, message.Error)
		default:
			sent = acp.Response(message.ID, message.Result)
		}
		again, failure := acp.Parse(sent)
		if failure != nil || bytes.ContainsAny(sent, "\r\n") || again.Method != message.Method {
			t.Fatalf("%q came back as %+v, %v", sent, again, failure)
		}
		if message.ID != nil && !bytes.Equal(again.ID, acp.Marshal(message.ID)) {
			t.Fatalf("the id %s became %s", message.ID, again.ID)
		}
	})
}

// The frames are the lines that are not blank, however the bytes arrive.
func FuzzStream(f *testing.F) {
	f.Add("{}\r\n\n  \n[1]\nno final newline", false)
	f.Add("\ufeff{}\n\ufeff\n", false)
	f.Add(strings.Repeat("x", 16<<10)+"\n"+strings.Repeat(" ", 16<<10+1)+"y\n", true)
	f.Fuzz(func(t *testing.T, input string, byteByByte bool) {
		var want []string
		for line := range strings.Lines(input) {
			if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line != "" {
				want = append(want, line)
			}
		}
		source := iotest.DataErrReader(strings.NewReader(input))
		if byteByByte {
			source = iotest.OneByteReader(source)
		}
		// Frames are compared only at the end, because the caller may keep them.
		stream, got := acp.NewStream(io.NopCloser(source), nil), [][]byte(nil)
		frame, err := stream.Read()
		for ; err == nil; frame, err = stream.Read() {
			got = append(got, frame)
		}
		if !errors.Is(err, io.EOF) || !slices.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	})
}
