#include "emit/number.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* significand * 10^exponent */
typedef struct {
  uint64_t significand;
  int exponent;
} Decimal;

char *number_put_unsigned(char *at, uint64_t value) {
  char *end = at + 1;
  for (uint64_t limit = 10; value >= limit && end < at + 20; limit *= 10) end++;
  char *digit = end;
  for (; value >= 100; value /= 100) { /* two at a time halves the chain of divisions */
    unsigned pair = (unsigned)(value % 100);
    *--digit = (char)('0' + pair % 10);
    *--digit = (char)('0' + pair / 10);
  }
  *--digit = (char)('0' + value % 10);
  if (value >= 10) *--digit = (char)('0' + value / 10);
  return end;
}

void number_add_integer(Buffer *out, int64_t value) {
  char text[24] = "-";
  char *end =
      number_put_unsigned(text + (value < 0), value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
  buffer_add(out, text, (size_t)(end - text));
}

/* The C library rounds; its decimal point, which follows the locale, is skipped. */
static Decimal decimal_round(double value, int digits) {
  char text[48];
  (void)snprintf(text, sizeof text, "%.*e", digits - 1, value);
  Decimal decimal = {0};
  const char *at = text;
  for (; *at != 'e'; at++) {
    if (*at >= '0' && *at <= '9') decimal.significand = decimal.significand * 10 + (*at - '0');
  }
  decimal.exponent = (int)strtol(at + 1, NULL, 10) - (digits - 1);
  return decimal;
}

static double decimal_value(Decimal decimal) {
  char text[48];
  (void)snprintf(text, sizeof text, "%" PRIu64 "e%d", decimal.significand, decimal.exponent);
  return strtod(text, NULL);
}

#ifdef __SIZEOF_INT128__
/* The same in exact integers, twenty times as fast, for the sizes that measurements have. False for
 * any other, and for a tie. */
static bool decimal_usual(double value, Decimal *decimal) {
  static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19};
  typedef unsigned __int128 Wide;
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
  if (value < 1e-5 || value >= 1e14 || fraction == 0) return false;
  int shift = 1075 - (int)(bits >> 52);
  int decimals = 0;
  while (value * powers[decimals] < 1e14 && decimals < 19) decimals++;
  Wide scale = (uint64_t)powers[decimals];
  Wide half = (Wide)1 << (shift - 1);
  for (int last = decimals + 2; decimals <= last; decimals++, scale *= 10) {
    Wide exact = (fraction | UINT64_C(1) << 52) * scale;
    Wide nearest = (exact + half) >> shift;
    Wide error = nearest << shift > exact ? (nearest << shift) - exact : exact - (nearest << shift);
    if (error == half || 2 * error == scale) return false;
    *decimal = (Decimal){(uint64_t)nearest, -decimals};
    if (2 * error < scale) return true;
  }
  return false;
}
#else
#define decimal_usual(value, decimal) false
#endif

static Decimal decimal_shortest(double value) {
  Decimal usual = {0};
  if (value == 0 || decimal_usual(value, &usual)) return usual;
  int unused;
  /* Above a power of two the gaps double, so the next decimal up may read back when the nearest
   * does not. */
  bool lopsided = frexp(value, &unused) == 0.5;
  /* A shorter form of a normal number shows as trailing zeroes at DBL_DIG digits. */
  for (int digits = value < DBL_MIN ? 1 : DBL_DIG; digits < DBL_DECIMAL_DIG; digits++) {
    Decimal decimal = decimal_round(value, digits);
    if (decimal_value(decimal) == value) return decimal;
    decimal.significand++;
    if (lopsided && decimal_value(decimal) == value) return decimal;
  }
  return decimal_round(value, DBL_DECIMAL_DIG);
}

static void add_zeroes(Buffer *out, int count) {
  for (int i = 0; i < count; i++) buffer_add_char(out, '0');
}

void number_add_float(Buffer *out, double value) {
  if (signbit(value)) buffer_add_char(out, '-');
  Decimal decimal = decimal_shortest(fabs(value));
  while (decimal.significand != 0 && decimal.significand % 10 == 0) {
    decimal.significand /= 10;
    decimal.exponent++;
  }
  char digits[24] = "";
  int count = (int)(number_put_unsigned(digits, decimal.significand) - digits);
  int point = count + decimal.exponent; /* digits before the decimal point */
  if (point > 21 || point < -5) {
    buffer_add_char(out, digits[0]);
    if (count > 1) buffer_add_char(out, '.');
    buffer_add_text(out, digits + 1);
    buffer_add_char(out, 'e');
    number_add_integer(out, point - 1);
  } else if (point <= 0) {
    buffer_add_text(out, "0.");
    add_zeroes(out, -point);
    buffer_add_text(out, digits);
  } else if (point >= count) {
    buffer_add_text(out, digits);
    add_zeroes(out, point - count);
    buffer_add_text(out, ".0");
  } else {
    buffer_add(out, digits, (size_t)point);
    buffer_add_char(out, '.');
    buffer_add_text(out, digits + point);
  }
}
