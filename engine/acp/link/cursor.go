package link

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/gatehouse/gatehouse/engine/event"
)

const cursorMark = '@'

func (e *Envelope) onlyCursor() bool {
	return e.Cursor != nil && *e == Envelope{Conversation: e.Conversation, Cursor: e.Cursor} && !strings.Contains(e.Conversation, "\n")
}

func (e *Envelope) appendCursor(line []byte) []byte {
	line = append(strconv.AppendUint(append(line, cursorMark), e.Cursor.Seq, 10), ' ')
	line = append(strconv.AppendUint(line, e.Cursor.Turn, 10), ' ')
	line = append(strconv.AppendInt(line, int64(e.Cursor.Offset), 10), ' ')
	return append(line, e.Conversation...)
}

func (e *Envelope) parseCursor(line []byte) error {
	seq, rest, _ := strings.Cut(string(line), " ")
	turn, rest, _ := strings.Cut(rest, " ")
	offset, conversation, _ := strings.Cut(rest, " ")
	e.Conversation, e.Cursor = conversation, &event.Cursor{}
	var errs [3]error
	e.Cursor.Seq, errs[0] = strconv.ParseUint(seq, 10, 64)
	e.Cursor.Turn, errs[1] = strconv.ParseUint(turn, 10, 64)
	e.Cursor.Offset, errs[2] = strconv.Atoi(offset)
	return cmp.Or(errs[:]...)
}
