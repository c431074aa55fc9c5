package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	pulsePause  = time.Millisecond
	redialPause = 10 * time.Millisecond
)

// pulse has one persistent message in flight, and sends it again until it is confirmed.
type pulse struct {
	load       workload
	connection *amqp.Connection
	channel    *amqp.Channel
}

// measurePulse finds the longest wait for a confirm while its caller does something to the broker.
// It prints a line once confirms flow, and ends with a message sent after its input has closed.
func measurePulse(load workload) (report, error) {
	p := pulse{load: load}
	if _, err := p.beat(); err != nil {
		return nil, err
	}
	fmt.Println("flowing")
	var inputClosed atomic.Bool
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		inputClosed.Store(true)
	}()

	var longest time.Duration
	for isLast := false; !isLast; time.Sleep(pulsePause) {
		isLast = inputClosed.Load()
		wait, err := p.beat()
		if err != nil {
			return nil, err
		}
		longest = max(longest, wait)
	}
	return report{"longest_wait_millis": millis(longest)}, nil
}

func (p *pulse) beat() (time.Duration, error) {
	start := time.Now()
	for {
		err := p.publish()
		if err == nil || time.Since(start) > stallTimeout {
			return time.Since(start), err
		}
		if p.connection != nil {
			_ = p.connection.Close()
			p.connection = nil
		}
		time.Sleep(redialPause)
	}
}

func (p *pulse) publish() error {
	if p.connection == nil {
		if err := p.connect(); err != nil {
			return err
		}
	}
	message := amqp.Publishing{Body: make([]byte, bodyBytes), DeliveryMode: amqp.Persistent}
	confirm, err := p.channel.PublishWithDeferredConfirm("", p.load.queue, false, false, message)
	if err != nil {
		return err
	}
	select {
	case <-confirm.Done():
		if !confirm.Acked() {
			return errors.New("a message was not confirmed")
		}
		return nil
	case <-time.After(stallTimeout):
		return errors.New("the broker stalled")
	}
}

func (p *pulse) connect() (err error) {
	if p.connection, err = amqp.Dial(p.load.url); err != nil {
		p.connection = nil
		return err
	}
	if p.channel, err = p.connection.Channel(); err != nil {
		return err
	}
	// A message for a missing queue would be confirmed without being stored.
	if _, err = p.channel.QueueDeclarePassive(p.load.queue, true, false, false, false, nil); err != nil {
		return err
	}
	return p.channel.Confirm(false)
}
