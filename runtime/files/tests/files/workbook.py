"""Writes workbook.xlsx into the current folder. Needs openpyxl."""

from datetime import date, datetime

from openpyxl import Workbook

book = Workbook()
times = book.active
times.title = "Times"
times.append(["at"])
times.append([datetime(2020, 3, 4, 10, 20, 30)])

prices = book.create_sheet("Prices")
for row in [
    ["Prices in 2020"],
    [],
    ["zip", "name", "price", "day", "ok"],
    ["01234", 'Li, "Al"', 1.234, date(2020, 3, 4), True],
    [],
    ["98765", None, "#N/A", date(2020, 12, 25), False],
    [None, "Bo", 3],
]:
    prices.append([None, *row])

marks = book.create_sheet("Marks")
for row in [["number", "comma", "group"], [1.234, "1,5", "1,234"], [2.125, "2,25", "5,678"]]:
    marks.append(row)
book.save("workbook.xlsx")
