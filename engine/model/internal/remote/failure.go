package remote

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/gatehouse/gatehouse/config"
	"github.com/gatehouse/gatehouse/engine/clip"
	"github.com/gatehouse/gatehouse/engine/model"
	"github.com/gatehouse/gatehouse/engine/printable"
)

const (
	largestError   = 32 << 10
	longestMessage = 1000
)

// cause is why a call failed, as far as that decides what to do about it.
type cause uint8

const (
	unknown cause = iota
	passing
	badKey
	badAccount
	badModel
	badSetting
	badContent
	overflow
	redirect
	broken
)

// Failure is a failed attempt, before credentials are removed from it.
type Failure struct {
	// status is the HTTP status, or the one that an error inside a stream gives.
	status int
	// code is the service's names for the error, and param the field at fault.
	code, param, message string
	retryAfter           time.Duration
	// kind and fix are set where the failure is not the service's own report.
	kind cause
	fix  string
}

func (f *Failure) Error() string { return f.message }

func fault(message, fix string) *Failure { return &Failure{message: message, kind: broken, fix: fix} }

// Unfinished is the failure of a reply that the service ended for a reason of its own.
func Unfinished(reason string) *Failure {
	return &Failure{message: "its reply ended with " + reason, kind: passing}
}

// Reported reads an error as any of the services writes it, in a response or an event.
func Reported(body gjson.Result) *Failure {
	detail := body
	if inner := body.Get("error"); inner.IsObject() {
		detail = inner
	}
	f := &Failure{
		status:  int(detail.Get("code").Num),
		code:    strings.Join([]string{detail.Get("type").Str, detail.Get("code").Str, detail.Get("status").Str}, " "),
		param:   detail.Get("param").Str,
		message: cmp.Or(detail.Get("message").String(), body.Get("error").Str, body.Get("detail").String(), detail.Raw),
	}
	// OpenRouter passes on the words of the service behind it.
	if upstream := detail.Get("metadata.raw").String(); upstream != "" {
		f.message += ": " + upstream
	}
	for _, more := range detail.Get("details").Array() {
		if delay, err := time.ParseDuration(more.Get("retryDelay").Str); err == nil {
			f.retryAfter = max(delay, 0)
		}
	}
	return f
}

// refusal reads a response whose status is not 200.
func refusal(response *http.Response) *Failure {
	text, _ := io.ReadAll(io.LimitReader(response.Body, largestError))
	f, page := &Failure{}, strings.Contains(response.Header.Get("Content-Type"), "html")
	if body := unwrap(string(text)); body.IsObject() {
		f = Reported(body)
	} else if !page {
		f.message = string(text)
	}
	// Such an answer comes from a web server in front of the service, which has not read the prompt.
	if response.StatusCode == http.StatusBadRequest && (page || f.says("http request to an https server")) {
		f.kind, f.fix = broken, "Check base_url and headers in the provider block."
	}
	f.status = response.StatusCode
	f.retryAfter = cmp.Or(retryAfter(response.Header), f.retryAfter)
	return f
}

func retryAfter(header http.Header) time.Duration {
	const longest = 365 * 24 * time.Hour
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil && ms >= 0 {
		return max(time.Duration(min(ms*float64(time.Millisecond), float64(longest))), 1)
	}
	if s, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil && s >= 0 {
		return max(time.Duration(min(s*float64(time.Second), float64(longest))), 1)
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(date), 1)
	}
	return 0
}

// asFailure turns the errors of net/http into failures too.
func asFailure(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	// This wrapper quotes the URL, which may hold a credential.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault(err.Error(), "Check base_url in the provider block, or add the service's CA to the trust store of the gateway's machine.")
	}
	return &Failure{message: "it could not be reached: " + err.Error(), kind: passing, fix: "Check base_url in the provider block, and that the service is running."}
}

// says reports whether the service used one of these lower-case phrases.
func (f *Failure) says(phrases ...string) bool {
	words := strings.ToLower(f.code + " " + f.message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(words, phrase) })
}

// cause goes by wording where it must: services give 400 for keys, bills, settings and content alike.
func (f *Failure) cause() cause {
	invalid := f.status == http.StatusBadRequest || f.status == http.StatusUnprocessableEntity ||
		f.status == 0 && f.says("invalid", "image", "policy", "content_filter")
	switch {
	case f.kind != unknown:
		return f.kind
	case f.status >= 300 && f.status < 400:
		return redirect
	case f.status == http.StatusUnauthorized, f.status != http.StatusTooManyRequests && f.says("api key", "api_key", "api-key", "authentication_error"):
		return badKey
	case f.status == http.StatusPaymentRequired, f.says("insufficient_quota", "billing_error", "credit balance", "usage limits"):
		return badAccount
	case f.status == http.StatusTooManyRequests:
		return passing
	case f.status == http.StatusRequestEntityTooLarge, f.says(
		"context_length_exceeded", "context length", "context window", "context limit", "context size", "prompt is too long",
		"input is too long", "input token count", "maximum prompt length", "model token limit", "reduce the length", "payload size exceeds",
		"maximum model length", "range of input length"):
		return overflow
	case f.says("image input is not supported", "support image input", "input was flagged"):
		return badContent
	case f.status == http.StatusForbidden:
		return badAccount
	case f.status == http.StatusNotFound, f.says("model_not_found", "not_found_error"):
		return badModel
	case invalid:
		return f.invalid()
	case f.status == 0, f.status >= 500, f.status == http.StatusRequestTimeout, f.status == http.StatusConflict:
		return passing
	}
	return badSetting
}

// invalid finds what is wrong with an invalid request. What names nothing else is put down to
// the content: that mistake costs one prompt, and the opposite one a whole conversation.
func (f *Failure) invalid() cause {
	field := cmp.Or(f.param, f.message)
	switch {
	// These come first because they quote tools' own words, such as "image" or "filter", or point into the history.
	case strings.HasPrefix(field, "tools"), f.says(
		"invalid schema", "function_declarations", "function calling is not", "system role", "support 'system'", "developer instruction",
		"api version", "api-version"):
		return badSetting
	case strings.HasPrefix(field, "messages"), strings.HasPrefix(field, "input"), f.says("contents[", "image", "policy", "filter", "inappropriate"):
		return badContent
	case f.says("billing", "credit", "quota", "balance", "failed_precondition", "organization"):
		return badAccount
	case f.param == "model", f.says("model id", "model name", "invalid model", "unknown model", "model not", "not found", "does not exist",
		"decommissioned", "no models loaded", "failed to load model", "not a chat model"):
		return badModel
	case f.param != "" && f.param != "prompt", f.says(
		"parameter", "request argument", "unknown name", "unknown field", "property '", "extra inputs", "max_tokens", "max_completion_tokens",
		"max_output_tokens", "temperature", "top_p", "thinking", "reasoning", "effort", "tools", "tool_choice", "tool choice", "schema",
		"generation_config", "stream_options", "streaming", "anthropic-"):
		return badSetting
	}
	return badContent
}

// blamesReasoning reports whether the service may have refused the sealed reasoning in the history.
func (f *Failure) blamesReasoning() bool {
	return (f.status == http.StatusBadRequest || f.status == http.StatusUnprocessableEntity) &&
		f.says("signature", "encrypted", "`thinking`", "thinking block", "'reasoning'", "reasoning_content", "reasoning_details")
}

// blamesAttachments reports whether the service may have refused an image or a document in the history.
func (f *Failure) blamesAttachments() bool {
	return f.cause() == badContent && f.says("image", "pdf", "document", "media", "modal", "vision")
}

// explained is an error fit for the editor.
type explained struct {
	text string
	is   error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.is }

func (m *Model) explain(f *Failure, key string) error {
	const leftOut = "What it would not take is left out of the model's history: "
	e, fix := &explained{}, f.fix
	switch f.cause() {
	case passing:
		fix = cmp.Or(fix, "Try again in a moment.")
		if f.retryAfter > longestRetryAfter {
			fix = fmt.Sprintf("Try again in %s.", f.retryAfter.Round(time.Second))
		}
	case badKey:
		fix = "Check api_key in the provider block."
		if len(m.APIKeyCommand) > 0 {
			fix = "Check the key that api_key_command prints."
		} else if key == "" {
			fix = "No key was sent: set api_key in the provider block."
		}
	case badAccount:
		fix = "Check the account's billing and the key's permissions at the service."
	case badModel:
		fix = fmt.Sprintf("Check the model's id, %q, and base_url in the provider block.", m.ID)
	case badSetting:
		fix = "Check the model block, and the agent's reasoning and routes."
	case badContent:
		e.is, fix = model.ErrRejected, leftOut+"change the prompt or its attachments, and send it again."
	case overflow:
		e.is, fix = model.ErrOverflow, leftOut+"send less at once, or check context_tokens in the model block."
	case redirect:
		fix = "Redirects are not followed: set base_url in the provider block to the final address."
	}
	e.text = fmt.Sprintf("provider %q (%s)", m.Provider, m.Host)
	if f.status != 0 {
		e.text += strings.TrimRight(fmt.Sprintf(" answered %d %s", f.status, http.StatusText(f.status)), " ")
	} else {
		e.text += " failed"
	}
	if message := strings.TrimRight(m.redact(f.message, key), ". "); message != "" {
		e.text += ": " + message
	}
	e.text += ". " + fix
	return e
}

// redact makes a service's words one short line with no credential in it.
func (m *Model) redact(message, key string) string {
	for _, secret := range append([]string{key}, m.secrets...) {
		if len(secret) >= config.ShortestSecret {
			message = strings.NewReplacer(secret, "[redacted]", url.QueryEscape(secret), "[redacted]").Replace(message)
		}
	}
	words := strings.Fields(message)
	for i, word := range words {
		// OpenAI echoes both ends of a wrong key.
		if strings.Contains(word, "****") {
			words[i] = "[redacted]"
		}
	}
	message = clip.Ellipsis(strings.Join(words, " "), longestMessage)
	return printable.Line(strings.ToValidUTF8(message, ""))
}
