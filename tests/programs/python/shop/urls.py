from django.http import HttpResponse
from django.urls import re_path

RELEASE = 0  # ran


def answer(request):
    if request.path == "/early":
        return HttpResponse(RELEASE)  # ran
    if request.path == "/never":
        return HttpResponse(status=410)  # missed
    return HttpResponse(RELEASE)  # ran


urlpatterns = [re_path("", answer)]  # ran
