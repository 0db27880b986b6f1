// Package feed bounds the memory that the tiers' watches use for recent writes.
package feed

import "github.com/rvobserver/rvobserver/observer/internal/feed"

// HistoryBudget is shared by any number of tiers, as the History of their Config.
// When it is used up, the longest histories lose their oldest revisions.
type HistoryBudget = feed.HistoryBudget

// NewHistoryBudget returns a budget of that many bytes.
func NewHistoryBudget(bytes int64) *HistoryBudget { return feed.NewHistoryBudget(bytes) }
