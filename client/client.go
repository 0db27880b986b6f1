// Package client asks a running rvobserver service, and lets a client-go
// program wait until its own writes can be read everywhere.
package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Config says where the service is and how to prove who asks. Only Server is required.
type Config struct {
	// Server is the service's URL. Without a scheme it is http, or https if a certificate file is given.
	Server string
	// Cluster names one of the service's clusters, for the calls whose fields name none.
	Cluster string
	// TokenFile holds a bearer token. It is read for each call, so it may be rotated.
	TokenFile string
	// CAFile holds the authorities of the service's certificate, in place of the system's.
	CAFile string
	// CertFile and KeyFile are a client certificate. They are read for each new connection.
	CertFile, KeyFile string
	// AllowPlaintext lets the token go to an http server beyond loopback, as where a mesh encrypts it.
	AllowPlaintext bool
	// AllowShorterTimeout has the service cut a timeout to its --max-timeout, instead of refusing the question.
	AllowShorterTimeout bool
}

// Client is a client of one service. It is safe for concurrent use, and never retries.
type Client struct {
	cfg    Config
	server *url.URL
	http   *http.Client
}

// New checks cfg and the files that it names. It does not connect.
func New(cfg Config) (*Client, error) {
	server, urlErr := cfg.serverURL()
	tlsConfig, tlsErr := cfg.tls()
	_, tokenErr := cfg.token()
	if err := errors.Join(urlErr, tlsErr, tokenErr); err != nil {
		return nil, err
	}
	return &Client{cfg: cfg, server: server, http: &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: tlsConfig, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: 64, IdleConnTimeout: idleTimeout,
		},
		// Whatever a redirect leads to is not the service that was named.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close closes the connections that no call is using.
func (c *Client) Close() { c.http.CloseIdleConnections() }

func (cfg Config) serverURL() (*url.URL, error) {
	text, certificates := strings.TrimSpace(cfg.Server), cfg.CAFile != "" || cfg.CertFile != ""
	switch {
	case strings.Contains(text, "://"):
	case certificates:
		text = "https://" + text
	default:
		text = "http://" + text
	}
	server, err := url.Parse(text)
	switch {
	case err != nil || server.Hostname() == "" || server.Scheme != "http" && server.Scheme != "https":
		return nil, errors.New("the server is not a URL: want one such as http://127.0.0.1:8379")
	case server.User != nil || server.RawQuery != "" || server.Fragment != "":
		return nil, errors.New("the server's URL has a user, a query or a fragment: want one such as http://127.0.0.1:8379")
	case certificates && server.Scheme == "http":
		return nil, errors.New("certificate files are given, but the server's URL is http: use https")
	case cfg.TokenFile != "" && server.Scheme == "http" && !isLoopback(server.Hostname()) && !cfg.AllowPlaintext:
		return nil, fmt.Errorf("the token would go to %s in the clear: use https or, if a mesh encrypts it, "+
			"--allow-plaintext (Config.AllowPlaintext)", server.Host)
	}
	server.Path, server.RawPath = strings.TrimSuffix(strings.TrimRight(server.Path, "/"), observePath), ""
	return server, nil
}

// isLoopback takes only the spellings that net/http never sends through a proxy.
func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (cfg Config) tls() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if cfg.CAFile != "" {
		pem, err := readText(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("the CA file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the CA file %s holds no certificate: want PEM", cfg.CAFile)
		}
	}
	switch {
	case cfg.CertFile == "" && cfg.KeyFile == "":
		return config, nil
	case cfg.CertFile == "" || cfg.KeyFile == "":
		return nil, errors.New("a client certificate needs both its certificate file and its key file")
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(cfg.CertFile, cfg.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("the client certificate: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}

// readText also reads what Windows saves: with a byte order mark, or as UTF-16.
func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

func (cfg Config) token() (string, error) {
	if cfg.TokenFile == "" {
		return "", nil
	}
	data, err := readText(cfg.TokenFile)
	if err != nil {
		return "", fmt.Errorf("the token file: %w", err)
	}
	token := strings.TrimSpace(string(data))
	if token == "" || !httpguts.ValidHeaderFieldValue(token) {
		return "", fmt.Errorf("the token file %s holds no token: want the token alone, on one line", cfg.TokenFile)
	}
	return token, nil
}
