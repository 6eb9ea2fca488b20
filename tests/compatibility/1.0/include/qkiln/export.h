#pragma once

/* Marks the API. A static build hides it too, so that a plug-in which embeds qkiln exports none of it. */
#ifdef QKILN_BUILDING_SHARED
#define QKILN_API __attribute__((visibility("default")))
#else
#define QKILN_API
#endif
