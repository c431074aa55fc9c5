package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// measureDelayed has messages fall due evenly over load.duration, in a shuffled order.
func measureDelayed(load workload) (report, error) {
	deliveries, err := consume(load)
	if err != nil {
		return nil, err
	}
	turns := rand.New(rand.NewSource(1)).Perm(load.count)
	spacing := load.duration / time.Duration(load.count)
	firstDue := time.Now().Add(load.lead)

	err = fill(load, func(number int, body []byte) (amqp.Table, error) {
		now := time.Now()
		if !now.Before(firstDue) {
			return nil, errors.New("messages fell due before all were published; raise --lead")
		}
		delay := (firstDue.Sub(now) + time.Duration(turns[number])*spacing).Truncate(time.Millisecond)
		// The broker starts its clock later than this, so the way there counts as lateness.
		binary.LittleEndian.PutUint64(body[8:], uint64(now.Add(delay).UnixNano()))
		return amqp.Table{"x-delay": delay.Milliseconds()}, nil
	})
	if err != nil {
		return nil, err
	}

	lateness, err := timeArrivals(load, deliveries, firstDue.Add(load.duration+stallTimeout))
	if err != nil {
		return nil, err
	}
	slices.Sort(lateness)
	if lateness[0] < 0 {
		early, _ := slices.BinarySearch(lateness, 0)
		return nil, fmt.Errorf("%d messages came early, by up to %v", early, -lateness[0])
	}
	return report{
		"median_lateness_millis": millis(lateness[load.count/2]),
		"p999_lateness_millis":   millis(lateness[load.count*999/1000]),
		"worst_lateness_millis":  millis(lateness[load.count-1]),
	}, nil
}

// timeArrivals returns how late each message was, once every one has come exactly once.
func timeArrivals(load workload, deliveries <-chan amqp.Delivery, deadline time.Time) ([]time.Duration, error) {
	lateness := make([]time.Duration, 0, load.count)
	seen := make([]bool, load.count)
	timeIsUp := time.After(time.Until(deadline))
	for len(lateness) < load.count {
		delivery, err := receive(deliveries, timeIsUp)
		if err != nil {
			return nil, fmt.Errorf("after %d messages: %w", len(lateness), err)
		}
		number, err := numberOf(load, delivery.Body)
		if err != nil {
			return nil, err
		}
		if seen[number] {
			return nil, fmt.Errorf("message %d is doubled", number)
		}
		seen[number] = true
		due := time.Unix(0, int64(binary.LittleEndian.Uint64(delivery.Body[8:])))
		if lateness = append(lateness, time.Since(due)); len(lateness)%ackEvery == 0 {
			if err := delivery.Ack(true); err != nil {
				return nil, err
			}
		}
	}
	return lateness, nil
}
