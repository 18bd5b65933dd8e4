#pragma once

#include "frit/argument.h"
#include "frit/bundle.h"
#include "frit/counters.h"
#include "frit/device.h"
#include "frit/dtype.h"
#include "frit/error.h"
#include "frit/kernel.h"
#include "frit/list.h"
#include "frit/program.h"
#include "frit/tensor_view.h"
