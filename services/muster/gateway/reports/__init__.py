"""Reads that only the gateway offers. Each is a route, and works out its own answer."""

from muster.gateway.reports.audit import HistoryQuery, UsageQuery, WhyQuery
from muster.gateway.reports.charts import PlanChartQuery, QueueChartQuery
from muster.gateway.reports.report import Report
from muster.gateway.reports.summary import SummaryQuery

REPORTS: tuple[type[Report], ...] = (WhyQuery, HistoryQuery, UsageQuery, SummaryQuery, QueueChartQuery, PlanChartQuery)
